//! The header `X-Forwarded-Client-Cert`.
//!
//! It is elements parted by commas, each of `Key=value` pairs parted by semicolons. A value in double quotes
//! may hold both, and a client chooses some values, such as its subject. So it is parsed, never searched.

use percent_encoding::percent_decode_str;

const LONGEST: usize = 32768;

/// The certificate, in DER, in the first `Cert` field of `header`.
pub fn forwarded_certificate(header: &[u8]) -> Result<Vec<u8>, &'static str> {
    if header.len() > LONGEST {
        return Err("the certificate header is too long");
    }
    let mut rest = str::from_utf8(header).map_err(|_| "the certificate header is not text")?;
    let mut found = None;
    while !rest.trim().is_empty() {
        let (key, value, after) = pair(rest).ok_or("the certificate header is malformed")?;
        if key.eq_ignore_ascii_case("Cert") {
            found.get_or_insert(value);
        }
        rest = after;
    }
    let text =
        percent_decode_str(found.ok_or("the certificate header has no Cert field")?).decode_utf8_lossy();
    // Some proxies write a space as `+`, and others leave base64's own `+` as it is.
    let text =
        text.replace("BEGIN+CERTIFICATE", "BEGIN CERTIFICATE").replace("END+CERTIFICATE", "END CERTIFICATE");
    let block = pem::parse(text).ok().filter(|block| block.tag() == "CERTIFICATE");
    Ok(block.ok_or("the Cert field is not a certificate in PEM")?.into_contents())
}

/// The first key, its value, and what follows the separator after that.
fn pair(text: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = text.split_once('=')?;
    let key = Some(key.trim()).filter(|key| key.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
    let Some(quoted) = rest.strip_prefix('"') else {
        let (value, after) = rest.split_once([';', ',']).unwrap_or((rest, ""));
        return (!value.contains('"')).then_some((key, value, after));
    };
    let mut escaped = false;
    let (end, _) = quoted.char_indices().find(|(_, letter)| {
        let closes = *letter == '"' && !escaped;
        escaped = *letter == '\\' && !escaped;
        closes
    })?;
    let after = quoted[end + 1..].trim_start();
    Some((key, &quoted[..end], after.strip_prefix([';', ',']).or(after.is_empty().then_some(""))?))
}

//! Properties of the parsers, over seeded random input.

use fastrand::Rng;
use kube::{ResourceExt, core::GroupVersionKind};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Event, Identity, ObjectName, forwarded_certificate};
use crate::{Seed, SeedSpec, names};

const ROUNDS: u64 = 2000;

/// Text that is rich in what the formats give meaning to.
fn noise(rng: &mut Rng) -> String {
    let parts = [
        "Cert=", ";", ",", "\"", "\\", "=", "%", "%0A", "+", " ", "é", "a", "{", "}", "[", ":", "null", "\n",
    ];
    (0..rng.usize(..12)).map(|_| parts[rng.usize(..parts.len())]).collect()
}

fn bytes(rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(1..200)).map(|_| rng.u8(..)).collect()
}

/// As one proxy or another would write it.
fn encoded(rng: &mut Rng, der: &[u8]) -> String {
    let text =
        utf8_percent_encode(&pem::encode(&pem::Pem::new("CERTIFICATE", der)), NON_ALPHANUMERIC).to_string();
    match rng.usize(..3) {
        0 => text.replace("%20", "+"),
        1 => text.replace("%2B", "+"),
        _ => text,
    }
}

fn damaged(rng: &mut Rng, mut sound: Vec<u8>) -> Vec<u8> {
    for _ in 0..rng.usize(1..4) {
        let place = rng.usize(..=sound.len());
        let end = rng.usize(place..=sound.len().min(place + 3));
        let filling = if rng.bool() { noise(rng).into_bytes() } else { vec![rng.u8(..); end - place] };
        sound.splice(place..end, filling);
    }
    sound
}

fn certificate(common_name: &str, names: &[&str]) -> Vec<u8> {
    let mut params =
        rcgen::CertificateParams::new(names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>())
            .unwrap();
    params.distinguished_name.push(rcgen::DnType::CommonName, common_name);
    params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().der().to_vec()
}

#[test]
fn the_certificate_is_found_whatever_a_client_puts_into_the_other_fields() {
    for seed in 0..ROUNDS {
        let rng = &mut Rng::with_seed(seed);
        let (real, forged) = (bytes(rng), bytes(rng));
        let subject = format!("{};Cert={}{}", noise(rng), encoded(rng, &forged), noise(rng));
        let quote = if rng.bool() { "\"" } else { "" };
        let mut fields = [
            format!("Subject=\"{}\"", subject.replace('\\', "\\\\").replace('"', "\\\"")),
            format!("URI=spiffe://a/Cert={}", encoded(rng, &forged)),
            format!("NotCert={}", encoded(rng, &forged)),
            format!("Cert={quote}{}{quote}", encoded(rng, &real)),
        ];
        rng.shuffle(&mut fields);
        let header = format!("{},By=next;Cert={}", fields.join(";"), encoded(rng, &forged));
        assert_eq!(forwarded_certificate(header.as_bytes()), Ok(real), "{header}");
    }
    for header in ["", "Hash=1", "Cert=", "Subject=\"open;Cert=x", &format!("Cert={}", "A".repeat(40_000))] {
        assert!(forwarded_certificate(header.as_bytes()).is_err());
    }
}

#[test]
fn an_event_survives_the_wire_in_any_case_of_its_keys() {
    for seed in 0..ROUNDS {
        let rng = &mut Rng::with_seed(seed);
        let name = |rng: &mut Rng| ObjectName { namespace: noise(rng), name: noise(rng) + "n" };
        let kind = GroupVersionKind::gvk(&noise(rng), &noise(rng), &noise(rng));
        let event = Event { owner: rng.bool().then(|| name(rng)), watched: name(rng), kind };
        let mut body = event.to_json().replacen('{', r#"{"unknown": [1, {}],"#, 1);
        for key in ["Namespace", "Name", "watchedGvk", "kind", "owner"].into_iter().filter(|_| rng.bool()) {
            body = body.replace(&format!("\"{key}\""), &format!("\"{}\"", key.to_uppercase()));
        }
        assert_eq!(Event::parse(body.as_bytes()), Ok(event), "{body}");
    }
    assert_eq!(Event::parse(b"{}"), Ok(Event::everything()));
    for body in ["", "[]", "null", r#"{"owner": 1}"#, r#"{"watched": {"Name": 1}}"#, &"[".repeat(16_000)] {
        assert!(Event::parse(body.as_bytes()).is_err());
    }
}

#[test]
fn damaged_input_is_read_or_refused_without_a_panic() {
    let (sound, mut refused) = (certificate("eu", &["eu.example"]), [0; 3]);
    for seed in 0..ROUNDS {
        let rng = &mut Rng::with_seed(seed);
        let header = format!("Hash=1;Cert=\"{}\";Subject=\"CN=eu\"", encoded(rng, &sound));
        refused[0] += u64::from(forwarded_certificate(&damaged(rng, header.into_bytes())).is_err());
        refused[1] += u64::from(Identity::read(&damaged(rng, sound.clone())).is_err());
        refused[2] +=
            u64::from(Event::parse(&damaged(rng, Event::everything().to_json().into_bytes())).is_err());
    }
    assert!(refused.iter().all(|count| (ROUNDS / 4..ROUNDS).contains(count)), "{refused:?}");
}

#[test]
fn a_certificate_belongs_to_a_seed_by_its_name_or_exactly_its_domain() {
    let belongs = |common_name, names: &[&str], domain: &str| {
        let mut seed = Seed::new("eu", SeedSpec::default());
        seed.annotations_mut().insert(names::DOMAIN_ANNOTATION.into(), domain.into());
        Identity::read(&certificate(common_name, names)).map(|identity| identity.belongs_to(&seed))
    };
    assert_eq!(belongs("eu", &[], ""), Ok(true));
    assert_eq!(belongs("id", &["x", "eu.example"], "eu.example"), Ok(true));
    assert_eq!(belongs("id", &["10.0.0.1"], "10.0.0.1"), Ok(true));
    assert_eq!(belongs("eu.example", &["eu", "*.example", "EU.example"], "eu.example"), Ok(false));
    assert!(belongs("eu", &["x"; 101], "").is_err());
}

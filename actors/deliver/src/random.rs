//! Tokens and names that nobody can guess.

use std::io;

/// So many `bytes` from the system, in hex.
pub fn random_hex(bytes: usize) -> io::Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random)
        .map_err(|error| io::Error::other(format!("the system gives no random bytes: {error}")))?;
    Ok(hex::encode(random))
}

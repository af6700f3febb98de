//! Gives the same bytes to each parser that a request reaches.

#![no_main]

use sower_proto::push::{Event, Identity, forwarded_certificate};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(event) = Event::parse(bytes) {
        assert_eq!(Event::parse(event.to_json().as_bytes()), Ok(event));
    }
    if let Ok(certificate) = forwarded_certificate(bytes) {
        let _ = Identity::read(&certificate);
        // A field that comes first, and holds a Cert only in its quoted value, changes nothing.
        let header = [br#"Subject="CN=\";Cert=x,";"#, bytes].concat();
        assert!(header.len() > 32768 || forwarded_certificate(&header) == Ok(certificate));
    }
    let _ = Identity::read(bytes);
});

//! gzip, with a bound on what comes out.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use crate::{Failure, limits::Limit};

pub(crate) fn is_packed(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

pub(crate) fn pack(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(bytes).and_then(|()| packer.finish()).expect("writing to memory cannot fail")
}

pub(crate) fn unpack(packed: &[u8], limit: Limit) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read = GzDecoder::new(packed).take(limit.most as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|_| Failure::stalled("InvalidPackage", "it is not whole gzip data"))?;
    limit.check(bytes.len()).map(|()| bytes)
}

//! gzip, with a bound on what comes out.

use std::io::{Read, Write};

use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use sower_proto::stalled;

use crate::{Failure, limits::Limit};

pub(crate) fn is_packed(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

pub(crate) fn pack(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(bytes).and_then(|()| packer.finish()).expect("writing to memory cannot fail")
}

pub(crate) fn unpack(packed: &[u8], limit: Limit) -> Result<Vec<u8>, Failure> {
    // The last four bytes give the size. They may lie, so they only reserve room, and not much.
    let size = packed.last_chunk().map_or(0, |trailer| u32::from_le_bytes(*trailer) as usize);
    let mut bytes = Vec::with_capacity(size.min(1 << 20) + 1);
    let read = MultiGzDecoder::new(packed).take(limit.most as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|_| Failure(stalled!(InvalidPackage, "it is not whole gzip data")))?;
    limit.check(bytes.len()).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_were_joined_are_read_whole() {
        let joined = [pack(b"one "), pack(b"two")].concat();
        assert_eq!(unpack(&joined, crate::limits::UNPACKED_RECORD).unwrap(), b"one two");
    }
}

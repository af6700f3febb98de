//! The shared libraries that a program needs in an image.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, bail, ensure};

use super::oci;

/// Before glibc 2.34, looking up a name loads these, which no program lists.
const FOR_NAMES: [&str; 3] = ["libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2"];

/// Each library of the `program` at `path`: its place in an image, and its file here.
pub(super) fn of(path: &Path, program: &[u8]) -> anyhow::Result<BTreeMap<String, PathBuf>> {
    let (architecture, machine) = oci::architecture()?;
    ensure!(
        program.starts_with(b"\x7fELF") && program.get(18..20) == Some(&machine.to_le_bytes()),
        "it is not a program for Linux on {architecture}; a script will not do, as the image has no shell"
    );
    let mut ldd = Command::new("ldd");
    let listed = ldd.arg(std::path::absolute(path)?).env("LC_ALL", "C").env_remove("LD_PRELOAD").output();
    // For a static program it lists nothing.
    let mut found = parse(&String::from_utf8_lossy(&listed.context("cannot run ldd")?.stdout))?;
    if let Some(libc) = found.values().find(|file| file.ends_with("libc.so.6")).cloned() {
        let beside = FOR_NAMES.map(|name| libc.with_file_name(name)).into_iter().filter(|file| file.exists());
        found.extend(beside.map(|file| (place(&file), file)));
    }
    Ok(found)
}

fn place(file: &Path) -> String {
    file.to_string_lossy().trim_start_matches('/').to_owned()
}

/// Reads what `ldd` prints. An image has no cache of libraries, so all go beside libc, where the loader always looks.
fn parse(listed: &str) -> anyhow::Result<BTreeMap<String, PathBuf>> {
    let (mut found, mut named) = (BTreeMap::new(), BTreeMap::new());
    for line in listed.lines().map(|line| line.rsplit_once(" (0x").map_or(line, |(line, _)| line).trim()) {
        match line.split_once(" => ").unwrap_or((line, line)) {
            (name, "not found") => bail!("it needs {name}, which this machine lacks"),
            (loader, file) if loader.starts_with('/') => {
                drop(found.insert(place(Path::new(loader)), file.into()));
            }
            (name, file) if file.starts_with('/') => drop(named.insert(name, PathBuf::from(file))),
            _ => {}
        }
    }
    let libc = named.get("libc.so.6").cloned().unwrap_or_else(|| "/lib/libc.so".into());
    found.extend(named.into_iter().map(|(name, file)| (place(&libc.with_file_name(name)), file)));
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_go_beside_libc_and_the_loader_keeps_its_place() {
        let listed = "\tlinux-vdso.so.1 (0x01)\n\tlibz.so.1 => /opt/my libs/libz.so.1 (0x02)\n\
                      \tlibc.so.6 => /lib/gnu/libc.so.6 (0x03)\n\t/lib64/ld.so.2 (0x04)\n";
        let expected = [
            ("lib/gnu/libc.so.6", "/lib/gnu/libc.so.6"),
            ("lib/gnu/libz.so.1", "/opt/my libs/libz.so.1"),
            ("lib64/ld.so.2", "/lib64/ld.so.2"),
        ];
        assert_eq!(parse(listed).unwrap(), expected.map(|(place, file)| (place.into(), file.into())).into());
        assert!(parse("\tstatically linked\n").unwrap().is_empty());
        assert!(parse("\tlibz.so.1 => not found\n").unwrap_err().to_string().contains("libz.so.1"));
    }
}

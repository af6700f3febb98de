//! Container images, made of programs on this machine. This is the one definition of sower's own.

mod libraries;
mod oci;
mod push;

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use self::oci::Entry;
pub use self::oci::Packed;

const BIN: &str = "usr/local/bin";
const USERS: &str = "root:x:0:0::/:/sbin/nologin\nnonroot:x:65532:65532::/tmp:/sbin/nologin\n";
const GROUPS: &str = "root:x:0:\nnonroot:x:65532:\n";

/// Files, and how a container of them is run. It has no base image.
pub struct Image {
    /// By path, without the first `/`.
    files: BTreeMap<String, Entry>,
    config: Value,
}

impl Image {
    /// One with no program yet.
    pub fn new(entrypoint: &[&str], arguments: &[&str]) -> Self {
        let config = json!({"Entrypoint": entrypoint, "Cmd": arguments, "Env": [format!("PATH=/{BIN}")]});
        let files = [
            ("etc/passwd", Entry::File(USERS.into())),
            ("etc/group", Entry::File(GROUPS.into())),
            ("etc/nsswitch.conf", Entry::File("hosts: files dns\n".into())),
            ("tmp", Entry::SharedFolder),
        ];
        Self { files: files.map(|(path, entry)| (path.to_owned(), entry)).into(), config }
    }

    /// sower's own, with the programs `sower`, which is of `version`, and `helm`.
    pub fn sower(sower: &Path, version: &str, helm: &Path) -> anyhow::Result<Self> {
        let mut image = Self::new(&["sower"], &["run"]);
        image.add_program("sower", sower)?;
        image.add_program("helm", helm)?;
        image.add_file("etc/ssl/certs/ca-certificates.crt", &authorities());
        image.add_file("usr/share/doc/sower/LICENSE", include_str!("../../LICENSE"));
        // By number, or a kubelet could not check `runAsNonRoot`.
        image.config["User"] = "65532:65532".into();
        image.label("org.opencontainers.image.title", env!("CARGO_PKG_NAME"));
        image.label("org.opencontainers.image.description", env!("CARGO_PKG_DESCRIPTION"));
        image.label("org.opencontainers.image.licenses", env!("CARGO_PKG_LICENSE"));
        image.label("org.opencontainers.image.version", version);
        Ok(image)
    }

    /// Puts the program at `path` on its `PATH` as `name`, with the libraries that it loads.
    pub fn add_program(&mut self, name: &str, path: &Path) -> anyhow::Result<()> {
        let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let (place, program) = (format!("{BIN}/{name}"), read(path)?);
        anyhow::ensure!(!self.files.contains_key(&place), "the image has a program called {name} already");
        let needed =
            libraries::of(path, &program).with_context(|| format!("cannot pack {}", path.display()))?;
        for (place, library) in needed {
            self.files.insert(place, Entry::Program(read(&library)?));
        }
        self.files.insert(place, Entry::Program(program));
        Ok(())
    }

    /// Adds this machine's git, with its helper for HTTPS.
    pub fn add_git(&mut self) -> anyhow::Result<()> {
        self.add_from_path("git", "git")?;
        let helpers =
            std::process::Command::new("git").arg("--exec-path").output().context("cannot run git")?;
        let helpers = String::from_utf8(helpers.stdout)?;
        self.add_program("git-remote-http", &Path::new(helpers.trim_end()).join("git-remote-http"))?;
        self.add_alias("git-remote-https", "git-remote-http");
        Ok(())
    }

    /// Adds this machine's programs with which git speaks SSH and checks signatures.
    pub fn add_ssh_and_gpg(&mut self) -> anyhow::Result<()> {
        let programs = [("ssh", "openssh-client"), ("ssh-keygen", "openssh-client"), ("gpg", "gpg")];
        programs.into_iter().try_for_each(|(name, package)| self.add_from_path(name, package))
    }

    fn add_from_path(&mut self, name: &str, package: &str) -> anyhow::Result<()> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let found =
            std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file());
        let missing = || {
            format!(
                "the image takes {name} from this machine, which has none; Debian has it in the package {package}"
            )
        };
        self.add_program(name, &found.with_context(missing)?)
    }

    /// Gives one of its programs a second name.
    pub fn add_alias(&mut self, name: &str, program: &str) {
        self.files.insert(format!("{BIN}/{name}"), Entry::Link(program.to_owned()));
    }

    /// Sets a label.
    pub fn label(&mut self, key: &str, value: &str) {
        self.config["Labels"][key] = value.into();
    }

    fn add_file(&mut self, path: &str, text: &str) {
        self.files.insert(path.to_owned(), Entry::File(text.into()));
    }

    /// The same files and labels give the same bytes.
    pub fn pack(&self) -> anyhow::Result<Packed> {
        Packed::new(&self.files, &self.config)
    }
}

/// Mozilla's, as PEM. The machine's own would differ from one build to the next.
fn authorities() -> String {
    let mut pem = String::new();
    for certificate in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(48) {
            BASE64_STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem
}

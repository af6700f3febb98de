//! Has git check the signature of a commit or a tag, against the keys of one Secret and no others.

use sower_proto::{short_commit, stalled};

use super::Fetch;
use crate::{Failure, fetch::SecretData, limits, program, yaml};

impl Fetch<'_> {
    /// An error unless one of `signers` has signed the tag or the commit.
    pub async fn verify(&self, signers: &SecretData) -> Result<(), Failure> {
        self.trust(signers).await?;
        let (remote, head) = (self.remote, self.head);
        let mut complaints = String::new();
        if let Some((object, name)) = head.tag_object.as_deref().zip(head.tag()) {
            // Anyone who may push can put an old signed tag under a new name, or say that it leads elsewhere.
            let text = remote.git(&["cat-file", "tag", object], &[], limits::LISTING).await?;
            let is_its_own =
                text.starts_with(format!("object {}\ntype commit\ntag {name}\n", head.commit).as_bytes());
            if !is_its_own {
                return Err(refused(&format!(
                    "the tag {name} was made under another name, or for another commit"
                )));
            }
            match remote.try_git(&["verify-tag", "--raw", object], &[], limits::LISTING).await? {
                Ok(_) => return Ok(()),
                Err(complaint) => complaints = complaint,
            }
        }
        match remote.try_git(&["verify-commit", "--raw", &head.commit], &[], limits::LISTING).await? {
            Ok(_) => return Ok(()),
            Err(complaint) => complaints += &complaint,
        }
        let says = |signs: &[&str]| signs.iter().any(|sign| complaints.contains(sign));
        let why = match () {
            () if says(&["cannot run ssh-keygen"]) => return Err(program::missing("ssh-keygen")),
            () if says(&["EXPKEYSIG", "REVKEYSIG", "key has expired"]) => {
                "is signed by a key that has expired or is revoked"
            }
            () if says(&["NO_PUBKEY", "No principal matched"]) => {
                "is signed by a key that is not in the Secret of `verify`"
            }
            () if says(&["BADSIG", "Could not verify"]) => "has a signature that does not fit it",
            () => "is not signed by a key in the Secret of `verify`",
        };
        let tag = head.tag().map(|tag| format!(" (tag {tag})")).unwrap_or_default();
        Err(refused(&format!("commit {}{tag} {why}", short_commit(&head.commit))))
    }

    async fn trust(&self, signers: &SecretData) -> Result<(), Failure> {
        let (workspace, mut allowed, mut has_openpgp) = (&self.remote.workspace, String::new(), false);
        // Verifying needs no agent, and no key is ever fetched.
        workspace.write(".gnupg/gpg.conf", b"no-autostart\nno-permission-warning\nno-auto-key-retrieve\n")?;
        for (key, bytes) in signers {
            match yaml::text(bytes) {
                Ok(text) if !text.contains("-----BEGIN PGP") => {
                    allowed.extend(text.lines().filter_map(allowed_signer));
                }
                text => {
                    let (mut gpg, keys) =
                        (workspace.command("gpg"), text.map_or_else(|_| bytes.clone(), String::into_bytes));
                    gpg.args(["--batch", "--import"]);
                    let imported =
                        program::run("gpg", &mut gpg, &keys, limits::LISTING, self.remote.spec.timeout())
                            .await?;
                    imported
                        .and_then(Result::ok)
                        .ok_or_else(|| refused(&format!("verify: {key} is no OpenPGP public key")))?;
                    has_openpgp = true;
                }
            }
        }
        if allowed.is_empty() && !has_openpgp {
            return Err(refused("verify: its Secret has neither SSH public keys nor OpenPGP keys"));
        }
        workspace.write("allowed_signers", allowed.as_bytes())
    }
}

/// A line of an allowed-signers file, from one of those or from a plain public key.
fn allowed_signer(line: &str) -> Option<String> {
    let is_key_type = |word: &str| ["ssh-", "ecdsa-", "sk-"].iter().any(|start| word.starts_with(start));
    let words: Vec<_> = line.split_whitespace().collect();
    let key = words.windows(2).position(|pair| is_key_type(pair[0]) && pair[1].starts_with("AAAA"))?;
    (!words[0].starts_with('#')).then(|| format!("{}{}\n", if key == 0 { "* " } else { "" }, line.trim()))
}

fn refused(why: &str) -> Failure {
    Failure(stalled!(VerificationFailed, "{why}"))
}

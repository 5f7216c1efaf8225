//! `cbm keygen`, `cbm sign` and `cbm validate --public-key`.

use crate::sandbox::{Sandbox, says};

fn with_signed_digits() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("keygen -o key");
    sandbox.ok("sign digits.cbm --key key --counter 5 -o signed.cbm");
    sandbox
}

#[test]
fn a_signed_file_is_verified_and_signing_is_repeatable() {
    let sandbox = with_signed_digits();
    says(&sandbox.ok("validate signed.cbm --public-key key.pub"), &["self-test passed", "signed by key", "counter 5"]);
    says(&sandbox.ok("validate signed.cbm"), &["signature was not checked"]);
    says(&sandbox.ok("sign signed.cbm --key key -o again.cbm"), &["counter 5"]);
    assert_eq!(sandbox.read("again.cbm"), sandbox.read("signed.cbm"));
}

#[test]
fn each_refusal_names_its_cause() {
    let sandbox = with_signed_digits();
    sandbox.ok("keygen -o other");
    let mut altered = sandbox.read("signed.cbm");
    *altered.last_mut().unwrap() ^= 1;
    sandbox.write("altered.cbm", altered);

    sandbox.refuses("validate digits.cbm --public-key key.pub", &["not signed"]);
    sandbox.refuses("validate signed.cbm --public-key other.pub", &["another key"]);
    sandbox.refuses("validate altered.cbm --public-key key.pub", &["altered after it was signed"]);
    sandbox.refuses("validate signed.cbm --public-key key.pub --min-counter 6", &["counter is 5", "at least 6"]);
    sandbox.ok("validate signed.cbm --public-key other.pub --public-key key.pub --min-counter 5");
    sandbox.exits(2, "validate signed.cbm --min-counter 6");

    sandbox.refuses("sign altered.cbm --key key -o out.cbm", &["checksum"]);
    sandbox.refuses("sign digits.cbm --key key.pub -o out.cbm", &["key.pub", "is a public key"]);
    sandbox.refuses("validate signed.cbm --public-key key", &["is a private key"]);
    sandbox.refuses("validate signed.cbm --public-key digits.cbm", &["cbm keygen"]);
    assert!(!sandbox.path("out.cbm").exists());
}

#[test]
fn no_key_is_overwritten() {
    let sandbox = with_signed_digits();
    sandbox.ok("keygen -o other");
    let read_all = || ["key", "key.pub", "other"].map(|name| sandbox.read(name));
    let before = read_all();
    sandbox.refuses("keygen -o key", &["never overwritten"]);
    sandbox.refuses("sign digits.cbm --key key -o key", &["destroy"]);
    sandbox.refuses("sign digits.cbm --key key -o other", &["never overwritten"]);
    sandbox.refuses("pack digits.cbm -o key", &["never overwritten"]);
    sandbox.refuses("embed digits.cbm --lang c -o key.pub", &["never overwritten"]);
    assert_eq!(read_all(), before);

    sandbox.write("half.pub", "mine");
    sandbox.refuses("keygen -o half", &["half.pub exists"]);
    assert!(!sandbox.path("half").exists());
    assert_eq!(sandbox.read("half.pub"), b"mine");
}

#[cfg(unix)]
#[test]
fn only_its_owner_can_read_a_private_key() {
    use std::os::unix::fs::PermissionsExt;
    assert_eq!(with_signed_digits().path("key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

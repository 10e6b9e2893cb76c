//! What `verify` makes of an export that others have touched.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE, URL_SAFE_NO_PAD};
use serde_json::Value;

use crate::sandbox::{Sandbox, files_under};

#[test]
fn an_unlisted_file_fails_unless_every_engine_skips_it() {
    let sandbox = Sandbox::with_runs();
    sandbox.ok("export --out out");
    let verify = format!("verify out --key {}", sandbox.vkey);
    for name in
        ["trials/_SUCCESS", "trials/.a.parquet.crc", "steps/_temporary/0/part-0", "notes.txt"]
    {
        sandbox.write(&format!("out/{name}"), "x");
    }
    sandbox.ok(&verify);
    for name in [
        "trials/part-00001",
        "trials/a.crc",
        "steps/2026/01/part-0.snappy",
        "steps/_day=1/part-0",
        "events/_a.parquet",
        "events/.old/a.PARQUET",
        "metrics/_metadata",
    ] {
        sandbox.write(&format!("out/{name}"), "x");
        sandbox.says(1, &verify, &format!("{name}: no manifest lists it"));
        std::fs::remove_file(sandbox.path(&format!("out/{name}"))).unwrap();
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../steps", sandbox.path("out/trials/_link")).unwrap();
        sandbox.says(1, &verify, "_link: no manifest lists it");
    }
}

#[test]
fn a_manifest_may_be_in_url_safe_base64() {
    // The alphabets differ in two of 64 characters, so now and then an envelope has neither.
    let (sandbox, name, envelope) = loop {
        let sandbox = Sandbox::with_runs();
        sandbox.ok("export --out out");
        let (name, bytes) = files_under(&sandbox.path("out/manifests")).pop_first().unwrap();
        let envelope: Value = serde_json::from_slice(&bytes).unwrap();
        if envelope["signatures"][0]["sig"].to_string().contains(['+', '/']) {
            break (sandbox, name, envelope);
        }
    };
    for alphabet in [URL_SAFE, URL_SAFE_NO_PAD] {
        let mut envelope = envelope.clone();
        for pointer in ["/payload", "/signatures/0/sig"] {
            let field = envelope.pointer_mut(pointer).unwrap();
            *field = alphabet.encode(STANDARD.decode(field.as_str().unwrap()).unwrap()).into();
        }
        sandbox.write(&format!("out/manifests/{}", name.display()), envelope.to_string());
        sandbox.ok(&format!("verify out --key {}", sandbox.vkey));
    }
}

mod fuzz;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{Access, Mirror, display_url};
use crate::model::key::Verdict;
use crate::tree::SourceError;
use crate::tree::testing::{Sandbox, access, run, select};

#[track_caller]
fn unreachable<T: std::fmt::Debug>(outcome: Result<T, SourceError>, expected: &str) -> String {
    match outcome {
        Err(SourceError::Unreachable(message)) if message.contains(expected) => message,
        other => panic!("expected {expected:?}, got {other:?}"),
    }
}

fn bare_cache(origin: &Sandbox) -> PathBuf {
    fs::read_dir(origin.cache()).unwrap().map(|entry| entry.unwrap().path()).find(|path| path.is_dir()).unwrap()
}

#[test]
fn an_address_is_shown_without_credentials() {
    for (url, shown) in [
        ("https://user:secret@git.example/a.git/", "https://git.example/a.git"),
        ("https://secret@git.example:8443/a@b", "https://git.example:8443/a@b"),
        ("https://user:se/c#r@et@git.example/a", "https://git.example/a"),
        ("https:///user:secret@git.example/a", "https://git.example/a"),
        ("https://git.example/a?token=secret", "https://git.example/a"),
        ("ssh://git:secret@git.example:2222/a", "ssh://git@git.example:2222/a"),
        ("git@git.example:team/a.git/", "git@git.example:team/a.git"),
        ("git@git.example:a@b", "git@git.example:a@b"),
        ("git:secret@git.example:team/a.git", "git.example:team/a.git"),
    ] {
        assert_eq!(display_url(url), shown);
    }
    assert!(!display_url("user:secret@git.example/a.git").contains("secret"));
}

#[test]
fn every_form_of_an_ssh_address_names_its_server() {
    for (url, host, port) in [
        ("ssh://git@git.example/a", "git.example", 22),
        ("git+ssh://[::1]:2222/a", "::1", 2222),
        ("git@git.example:2222/a", "git.example", 22),
        ("git.example:/a", "git.example", 22),
        ("[git@git.example:2222]:a", "git.example", 2222),
        ("git@[git.example:2222]:a", "git.example", 2222),
        ("git@[::1]:a", "::1", 22),
    ] {
        assert_eq!(super::Address::parse(url).server(), Some((host.into(), port)), "{url}");
    }
}

#[test]
fn every_spelling_of_a_local_repository_has_one_identity() {
    let origin = Sandbox::new();
    origin.link("../a link", "tree");
    let (around, root) = (origin.around.path().display(), origin.root.to_str().unwrap());
    for url in [format!("{root}/"), format!("{root}/../a link"), format!("file://{around}/a%20link")] {
        assert_eq!(display_url(&url), root);
    }
    assert_eq!(display_url(&format!("{around}/a link/missing/")), format!("{root}/missing"));
}

#[test]
fn branches_tags_full_refs_and_commit_ids_can_be_fetched() {
    let origin = Sandbox::repository();
    let first = origin.commit("first");
    origin.git("tag -a v1 -m v1");
    origin.git("branch release/1");
    origin.git("checkout --detach");
    let proposed = origin.commit("proposed");
    origin.git("update-ref refs/pull/1/head HEAD");
    origin.git("checkout main");
    let second = origin.commit("second");
    origin.git(&format!("tag main {first}"));
    for (name, expected) in [
        ("main", &second),
        ("HEAD", &second),
        ("refs/tags/main", &first),
        ("v1", &first),
        ("release/1", &first),
        ("refs/pull/1/head", &proposed),
        (&first, &first),
        (&first[..8], &first),
        (&proposed, &proposed),
    ] {
        let mut mirror = origin.mirror();
        assert_eq!(&mirror.fetch(Some(name), &access()).unwrap(), expected, "{name}");
        assert_eq!(&mirror.resolve(&expected[..8]).unwrap(), expected);
        fs::remove_dir_all(origin.cache()).unwrap();
    }
}

#[test]
fn a_branch_cannot_pose_as_a_commit_id() {
    let origin = Sandbox::repository();
    let first = origin.commit("first");
    origin.commit("second");
    origin.git(&format!("branch {first}"));
    origin.git(&format!("branch {}", &first[..8]));
    assert_eq!(origin.mirror().fetch(Some(&first), &access()).unwrap(), first);
    unreachable(origin.mirror().fetch(Some(&first[..8]), &access()), "both");
}

#[test]
fn the_default_is_main_and_else_master() {
    let origin = Sandbox::repository();
    let mut mirror = origin.mirror();
    unreachable(mirror.fetch(None, &access()), "no branch, tag or commit \"main\"");
    let main = origin.commit("first");
    origin.git("checkout -b master");
    let master = origin.commit("second");
    assert_eq!(mirror.fetch(None, &access()).unwrap(), main);
    origin.git("branch -D main");
    assert_eq!(mirror.fetch(None, &access()).unwrap(), master);
}

#[test]
fn the_branch_that_goes_on_from_the_applied_commit_is_chosen() {
    let origin = Sandbox::repository();
    let root = origin.commit("root");
    let applied = origin.commit("applied");
    let next = origin.commit("next");
    let last = origin.commit("last");
    origin.git("checkout --detach");
    let mut mirror = origin.mirror();
    let mut choose = |main: &str, master: &str| {
        origin.git(&format!("branch -f main {main}"));
        origin.git(&format!("branch -f master {master}"));
        mirror.choose(Some(&applied), &access())
    };
    for (main, master, branch, commit) in [
        (&next, &root, Some("main"), &next),
        (&root, &next, Some("master"), &next),
        (&next, &applied, Some("master"), &applied),
        (&applied, &next, Some("main"), &applied),
        (&next, &next, Some("main"), &next),
        (&root, &root, None, &root),
    ] {
        assert_eq!(choose(main, master).unwrap(), super::Choice { commit: commit.clone(), branch });
    }
    unreachable(choose(&last, &next), "name the one to follow with --ref");
}

#[test]
fn force_pushes_deleted_branches_and_a_lost_remote_are_noticed() {
    let origin = Sandbox::repository();
    let mut mirror = origin.mirror();
    origin.commit("first");
    let old = origin.commit("second");
    assert_eq!(mirror.fetch(Some("main"), &access()).unwrap(), old);
    origin.git("reset --hard HEAD~");
    let new = origin.commit("rewritten");
    assert_eq!(mirror.fetch(Some("main"), &access()).unwrap(), new);
    assert_eq!(mirror.since(&old, &new).unwrap(), None);

    origin.git("branch -m other");
    unreachable(mirror.fetch(Some("main"), &access()), "no branch");
    unreachable(mirror.fetch(Some("*:refs/x"), &access()), "not the name");
    unreachable(mirror.fetch(Some(&"1".repeat(40)), &access()), "no branch");
    fs::remove_dir_all(&origin.root).unwrap();
    unreachable(mirror.fetch(Some("other"), &access()), "no such folder");
    unreachable(mirror.resolve("0123456789"), "not a commit");
    assert_eq!(mirror.resolve(&new).unwrap(), new);
}

#[test]
fn since_gives_the_first_parents_that_descend_from_the_base() {
    let origin = Sandbox::repository();
    let root = origin.commit("root");
    origin.git("checkout -b applied");
    let applied = origin.commit("applied");
    origin.git("checkout main");
    let local = origin.commit("local");
    origin.git("merge --no-ff applied -m pull");
    let merge = origin.git("rev-parse HEAD");
    let head = origin.commit("head");
    let mut mirror = origin.mirror();
    mirror.fetch(None, &access()).unwrap();

    assert_eq!(mirror.since(&root, &head).unwrap().unwrap(), [&*local, &merge, &head]);
    assert_eq!(mirror.since(&applied, &head).unwrap().unwrap(), [&*merge, &head]);
    assert_eq!(mirror.since(&head, &head).unwrap(), Some(Vec::new()));
    assert_eq!(mirror.since(&head, &local).unwrap(), None);
    assert_eq!(mirror.since(&"1".repeat(40), &head).unwrap(), None);
    assert_eq!(mirror.commit(&merge).unwrap().parents, [local, applied]);
}

#[test]
fn a_commit_carries_its_author_and_a_signature_that_can_be_checked() {
    let origin = Sandbox::repository();
    run(origin.around.path(), "ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", "key"]);
    let key = fs::read_to_string(origin.around.path().join("key.pub")).unwrap().parse().unwrap();
    let unsigned = origin.commit("unsigned");
    origin.git("-c gpg.format=ssh -c user.signingkey=../key commit -S --allow-empty -m signed");
    let mut mirror = origin.mirror();
    let head = mirror.fetch(None, &access()).unwrap();

    assert!(mirror.commit(&unsigned).unwrap().signature.is_none());
    let commit = mirror.commit(&head).unwrap();
    assert_eq!((&*commit.author_email, &*commit.subject), ("lead@example.com", "signed"));
    assert_eq!(commit.signature.unwrap().check(&key, 0), Verdict::Valid);
}

#[test]
fn unchanged_files_are_shared_between_commits_and_submodules_are_skipped() {
    let origin = Sandbox::repository();
    origin.write("same.yaml", "same");
    let first = origin.commit("first");
    origin.git(&format!("update-index --add --cacheinfo 160000,{},module.yaml", "1".repeat(40)));
    origin.git("commit -m submodule");
    let mut mirror = origin.mirror();
    let second = mirror.fetch(None, &access()).unwrap();
    let [before, after] = [first, second].map(|id| mirror.contents(&id, &select(&[])).unwrap());
    assert_eq!((&before.files, after.submodules), (&after.files, vec!["module.yaml".into()]));
    assert!(Arc::ptr_eq(&before.files["same.yaml"], &after.files["same.yaml"]));
}

#[test]
fn a_damaged_cache_is_rebuilt_by_whichever_call_finds_it() {
    let origin = Sandbox::repository();
    let content = "1\n2\n3\n";
    origin.write("a.yaml", content);
    let first = origin.commit("first");
    let head = origin.commit("second");
    for damage in [
        "rm -rf ../*",
        "rm -rf objects",
        "rm -f objects/pack/*",
        "echo '[junk' > config",
        "rm HEAD",
        "echo junk > refs/incoming/0",
        "touch refs/incoming/0.lock",
        "for f in objects/pack/*.idx; do rm -f $f; echo junk > $f; done",
        "for f in objects/pack/*.pack; do chmod u+w $f; dd if=/dev/zero of=$f bs=1 seek=300 count=40 conv=notrunc; done",
    ] {
        let mut mirror = origin.mirror();
        mirror.fetch(None, &access()).unwrap();
        run(&bare_cache(&origin), "sh", &["-c", damage]);
        assert_eq!(mirror.fetch(None, &access()).expect(damage), head);
        assert_eq!(mirror.since(&first, &head).expect(damage).unwrap(), [&*head]);
        assert_eq!(&*mirror.contents(&head, &select(&[])).expect(damage).files["a.yaml"], content.as_bytes());
    }
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn a_server_that_accepts_and_hangs_times_out() {
    let sandbox = Sandbox::new();
    let (_listener, port) = listen();
    let known_hosts_file = Some(sandbox.root.join("known_hosts"));
    let access = Access { timeout: Duration::from_millis(100), known_hosts_file, ..access() };
    for scheme in ["http", "https", "ssh"] {
        let mut mirror = Mirror::new(&sandbox.cache(), &format!("{scheme}://127.0.0.1:{port}/a.git"));
        unreachable(mirror.fetch(None, &access), "timed out");
    }
}

#[test]
fn a_server_that_drips_its_answer_times_out_too() {
    let sandbox = Sandbox::new();
    let (listener, port) = listen();
    let (_dripping, stop) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\nX-Endless: ").unwrap();
        while stop.recv_timeout(Duration::from_millis(10)) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            stream.write_all(b"x").unwrap();
        }
    });
    let mut mirror = Mirror::new(&sandbox.cache(), &format!("http://127.0.0.1:{port}/a.git"));
    let access = Access { timeout: Duration::from_millis(500), ..access() };
    unreachable(mirror.fetch(None, &access), "timed out after 5s in all");
}

#[test]
fn a_malformed_signature_counts_as_none() {
    let origin = Sandbox::repository();
    origin.commit("first");
    origin.write("../commit", &format!("{}\ngpgsig cut\n short", origin.git("cat-file commit HEAD")));
    let id = origin.git("hash-object -t commit -w ../commit");
    origin.git(&format!("update-ref HEAD {id}"));
    let mut mirror = origin.mirror();
    mirror.fetch(None, &access()).unwrap();
    assert!(mirror.commit(&id).unwrap().signature.is_none());
}

#[test]
fn rejected_credentials_are_sent_once_and_neither_shown_nor_stored() {
    let sandbox = Sandbox::new();
    let (listener, port) = listen();
    let server = std::thread::spawn(move || {
        let mut authorizations = Vec::new();
        for stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            if head.is_empty() {
                break;
            }
            authorizations.extend(head.into_iter().filter(|line| line.starts_with("Authorization")));
            let answer = "HTTP/1.1 401 No\r\nWWW-Authenticate: Basic realm=\"git\"\r\n\
                          Content-Length: 0\r\nConnection: close\r\n\r\n";
            (&stream).write_all(answer.as_bytes()).unwrap();
        }
        authorizations
    });
    let mut mirror = Mirror::new(&sandbox.cache(), &format!("http://ci:s3cret%21@127.0.0.1:{port}/a.git"));
    let message = unreachable(mirror.fetch(None, &access()), "rejected the credentials");
    TcpStream::connect(("127.0.0.1", port)).unwrap();

    assert_eq!(server.join().unwrap(), ["Authorization: Basic Y2k6czNjcmV0IQ=="]);
    assert!(!message.contains("s3cret"));
    assert!(
        !run(&sandbox.cache(), "find", &[".", "-print", "-type", "f", "-exec", "cat", "{}", "+"]).contains("s3cret")
    );
}

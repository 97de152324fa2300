use std::path::Path;

use crate::base::testing::fuzz_bytes;
use crate::config::{self, Diagnostics, Files};
use crate::model::Limits;
use crate::rehearsal::check::Checker;
use crate::rehearsal::file::TestFile;

#[test]
fn files_of_cases() {
    for example in ["access", "alerts", "canary", "deploy", "provision"] {
        let (root, limits) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(example), Limits::default());
        let paths = ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path());
        let files = Files::from_iter(paths.filter_map(|path| {
            let name = path.strip_prefix(&root).ok()?.to_str().filter(|it| config::is_tree_file(it))?;
            Some((name.into(), std::fs::read(&path).ok()?.into()))
        }));
        let state = config::load(&files, &limits).state.unwrap();
        fuzz_bytes(40, &[&files[&format!("{example}.test.yaml")]], |input| {
            let (mut found, mut checker) = (Diagnostics::default(), Checker::new(&state));
            let file = TestFile::read("a.test.yaml", input, &limits, &mut found);
            assert!(found.errors.is_empty() || file.documents().count() == 0);
            file.documents().for_each(|(document, spot)| checker.document(document, spot));
            found.errors.append(&mut checker.errors);
            assert!(found.errors.iter().all(|error| error.line > Some(0) && error.column > Some(0)));
            found.errors.is_empty()
        });
    }
}

use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use regex::Regex;
use tempfile::NamedTempFile;

use super::{Address, passfile, service, uri};
use crate::base::testing::fuzz;
use crate::store::Location;

#[test]
fn addresses() {
    let samples = [
        "postgres://app:p%40ss@db:6432,[::1]/work?sslmode=disable&connect_timeout=3",
        "postgresql://%2Ftmp?dbname=x%2Fy&ssl=true&port=1,2&hostaddr=::1,127.0.0.1&host=a,b",
    ];
    let encode = |bytes: &[u8]| percent_encode(bytes, NON_ALPHANUMERIC).to_string();
    fuzz(1000, &samples, |text| {
        // No argument and no variable can hold a zero byte.
        let text = &text.replace('\0', "");
        let Ok(uri::Uri { options, .. }) = uri::parse(text) else { return false };
        let pairs = options.iter().map(|(key, value)| [key.as_bytes(), value.as_encoded_bytes()].map(encode).join("="));
        let spelled_out = format!("postgres://?{}", Vec::from_iter(pairs).join("&"));
        assert_eq!(uri::parse(&spelled_out).unwrap().options, options);
        assert_eq!(Address::parse(text).is_ok(), Address::parse(&spelled_out).is_ok());
        true
    });
}

#[test]
fn a_password_is_never_shown_however_it_is_spelled() {
    fuzz(1000, &["hunter", "1/hunter", "hunter@hunter", "1?hunter=hunter", "hunter&hunter=hunter"], |password| {
        let addresses =
            [format!("postgres://app:{password}@db/work"), format!("postgres://db/work?password={password}")];
        let read = addresses.map(|text| Address::parse(&text).map(|it| it.to_string()).map_err(|it| it.message));
        assert!(!format!("{read:?}").contains("hunter"), "{read:?}");
        read[0].is_ok()
    });
}

#[test]
fn a_list_of_options_is_not_taken_for_a_file() {
    fuzz(4000, &["host=db password='a b' user=app", " password = a\\ b"], |text| {
        let is_file = Location::parse(Path::new(text)).is_ok_and(|location| location.file().is_some());
        assert!(!is_file || !text.parse::<tokio_postgres::Config>().is_ok_and(|it| it.get_password().is_some()));
        is_file
    });
}

#[test]
fn password_files() {
    let line = Regex::new(r"^(?:\*|\\?h):(?:\*|\\?1):(?:\*|\\?d):(?:\*|\\?u):((?:\\.|[^:])*)").unwrap();
    let (escape, file) = (Regex::new(r"\\(.)").unwrap(), NamedTempFile::new().unwrap());
    fuzz(500, &["#h:1:d:u:no\nh:2:d:u:other\n\\h:*:d:u:a\\:b\\\\:c\r\n", "*:*:*:*:any"], |text| {
        std::fs::write(&file, text).unwrap();
        let oracle = text.split('\n').find_map(|it| line.captures(it.strip_suffix('\r').unwrap_or(it)));
        let found = passfile::find(file.path(), ["h", "1", "d", "u"]).unwrap();
        assert_eq!(found, oracle.map(|it| escape.replace_all(&it[1], "$1").as_bytes().to_vec()));
        found.is_some()
    });
}

#[test]
fn service_files() {
    let file = NamedTempFile::new().unwrap();
    let find = |text: &str| {
        std::fs::write(&file, text).unwrap();
        service::find("s".as_ref(), [file.path().to_owned()].into_iter(), super::options::is_keyword)
    };
    fuzz(500, &["[s]\n# note\n host=db\r\npassword=hunter=2\n\n[t]\nport=1"], |text| {
        let found = find(&format!("[other]\nuser=stranger\n[]\n{text}"));
        let Ok(options) = found.inspect_err(|problem| assert!(!problem.contains("hunter"))) else { return false };
        let lines = Vec::from_iter(options.iter().map(|(keyword, value)| format!("{keyword}={}", value.display())));
        assert!(lines.iter().all(|line| text.contains(line)));
        assert_eq!(find(&format!("[s]\n{}", lines.join("\n"))), Ok(options));
        true
    });
}

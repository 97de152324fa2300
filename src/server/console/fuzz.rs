use url::Url;

use super::headers::cookie;
use super::{Fields, address};
use crate::base::testing::{fuzz, fuzz_bytes, message};

#[test]
fn cookies() {
    fuzz_bytes(4000, &[&b"cookie: xown=1; a=\xff;own=t=\ncookie: own2=2; own=u"[..]], |input| {
        let mut headers = message(input).0;
        let found = cookie(&headers, "own").map(String::from);
        assert!(
            found
                .as_ref()
                .is_none_or(|it| !it.contains(';') && String::from_utf8_lossy(input).contains(&format!("own={it}")))
        );
        // No other cookie hides ours.
        headers.append("cookie", "own=last".parse().unwrap());
        assert_eq!(cookie(&headers, "own"), found.as_deref().or(Some("last")));
        found.is_some_and(|it| it == "t=")
    });
}

#[test]
fn a_destination_is_a_page_of_the_console() {
    let here: Url = "https://hooks.example/ui/sign-in".parse().unwrap();
    fuzz(4000, &["/ui", "/ui/runs?a=/b#c", "/ui/./%2e/a"], |text| {
        let fields = Fields::default().into_origin(address("", &[("next", text)]).trim_start_matches('?'));
        let Some(url) = fields.destination("next").map(|it| here.join(it).unwrap()) else { return false };
        assert!(url.origin() == here.origin() && url.path_segments().unwrap().next() == Some("ui"), "{url}");
        true
    });
}

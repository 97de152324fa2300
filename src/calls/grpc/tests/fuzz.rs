use super::*;
use crate::base::testing::{fuzz_bytes, message};

#[test]
fn frames() {
    let (runtime, mut packed) = (tokio::runtime::Builder::new_current_thread().build().unwrap(), Vec::new());
    flate2::read::GzEncoder::new(&b"packed"[..], Default::default()).read_to_end(&mut packed).unwrap();
    let samples = [frame(b"plain").unwrap(), frame(b"").unwrap(), [&[1], &frame(&packed).unwrap()[1..]].concat()];
    fuzz_bytes(3000, &samples, |body| {
        let Ok(message) = runtime.block_on(read(200, GZIP, body, OK)) else { return false };
        assert!(if body[0] == 0 { frame(&message).unwrap() == body } else { message == b"packed" });
        true
    });
}

#[test]
fn statuses() {
    fuzz_bytes(3000, &["grpc-status: 0", "grpc-status: 10\ngrpc-message: caf%C3%A9 100%"], |input| {
        let headers = message(input).0;
        match (check_status(&headers), headers.get("grpc-status")) {
            (Ok(is_given), status) => assert!(status.map_or(!is_given, |status| is_given && status == "0")),
            (failed, _) => assert!(status_of(failed).0 >= 400),
        }
        matches!(check_status(&headers), Ok(true))
    });
}

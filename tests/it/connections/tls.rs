//! A server that has a private authority, and demands a client certificate.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use super::{error_of, run};
use crate::support::grpc_server::authority_and_certificate;
use crate::support::*;

/// The site knows the server as the variable `SERVER`, and has the secrets `CA`, `CERTIFICATE` and `KEY`. The server
/// waits before its first handshake, gives a token at any path, and reports when each request came.
fn site_and_server(yaml: &str, first_delay: Duration) -> (Site, mpsc::Receiver<Instant>) {
    let [(ours, certificate, key), (theirs, client, client_key)] =
        ["127.0.0.1", "client"].map(|it| authority_and_certificate(&[it]));
    let (provider, mut roots) = (Arc::new(rustls::crypto::aws_lc_rs::default_provider()), RootCertStore::empty());
    roots.add(CertificateDer::from_pem_slice(theirs.as_bytes()).unwrap()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(
        config.with_client_cert_verifier(verifier).with_single_cert(vec![certificate.into()], key.into()).unwrap(),
    );
    let (listener, (report, times)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let site = Site::new().env("HOOKWRIGHT_SECRET_CA", ours).env("HOOKWRIGHT_SECRET_CERTIFICATE", client.pem());
    site.write("config/main.yaml", format!("vars: {{ SERVER: 'https://{}' }}{yaml}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            std::thread::sleep(if number == 0 { first_delay } else { Duration::ZERO });
            let mut stream =
                BufReader::new(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream.unwrap()));
            if (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).count() > 0 {
                let _ = report.send(Instant::now());
                let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 31";
                write!(stream.get_mut(), "{head}\r\n\r\n{}", json!({"access_token": "over-the-tls"})).unwrap();
            }
        }
    });
    (site.env("HOOKWRIGHT_SECRET_KEY", client_key.serialize_pem()), times)
}

#[test]
fn only_a_connection_with_the_authority_and_the_certificate_gets_through() {
    let (site, _) = site_and_server(
        r#"
x-tls: &tls { ca: "${CA}", certificate: "${CERTIFICATE}", key: "${KEY}" }
x-once: &once { url: "${SERVER}", retry: { max: 1 } }
connections:
  mutual: { <<: *once, tls: *tls, auth: { type: oauth2, token_url: "${SERVER}", client_id: a, client_secret: "${S:-b}" } }
  anonymous: { <<: *once, tls: { ca: "${CA}" } }
  distrustful: { <<: *once, tls: { certificate: "${CERTIFICATE}", key: "${KEY}" } }
  garbled: { <<: *once, tls: { ca: "${KEY}" } }
workflows:
  mutual: { steps: [{ name: call, connection: mutual, method: GET }] }
  anonymous: { steps: [{ name: call, connection: anonymous, method: GET }] }
  distrustful: { steps: [{ name: call, connection: distrustful, method: GET }] }
  garbled: { steps: [{ name: call, connection: garbled, method: GET }] }
  bare: { steps: [{ name: call, <<: *once, method: GET }] }
"#,
        Duration::ZERO,
    );
    let daemon = site.serve();
    assert_eq!(run(&daemon, "mutual", json!({}), "completed")["output"], json!({"access_token": "[REDACTED]"}));
    assert_eq!(run(&daemon, "anonymous", json!({}), "failed")["error_type"], "network");
    ["distrustful", "bare"].iter().for_each(|it| assert_has(error_of(&daemon, it, json!({})), "UnknownIssuer"));
    assert_has(error_of(&daemon, "garbled", json!({})), "tls.ca holds no PEM certificate");

    let stranger = rcgen::KeyPair::generate().unwrap().serialize_pem();
    site.run_with_input(&["secret", "set", "KEY"], stranger).exits(0);
    assert_has(site.run(&["connection", "check", "mutual"]).exits(1).stdout, "the connection mutual cannot be used");
    assert_has(error_of(&daemon, "mutual", json!({})), "the connection mutual cannot be used");
}

#[test]
fn a_slow_handshake_does_not_bring_two_requests_into_one_window() {
    // Longer than a permit is dated ahead, and a window.
    let delay = Duration::from_millis(6500);
    let (site, times) = site_and_server(
        r#"
connections: { api: { url: "${SERVER}", rate_limit: 1/s, tls: { ca: "${CA}", certificate: "${CERTIFICATE}", key: "${KEY}" } } }
workflows: { w: { steps: [{ name: each, type: map, items: [1, 2], connection: api, method: GET }] } }
"#,
        delay,
    );
    let daemon = site.serve();
    daemon.token();
    let began = Instant::now();
    run(&daemon, "w", json!({}), "completed");
    assert!(times.iter().nth(1).unwrap() >= began + delay + Duration::from_secs(1));
}

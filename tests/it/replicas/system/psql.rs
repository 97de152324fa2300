//! Addresses, each given to `psql` and to hookwright. The server's log says what session each of them got.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::symm::Cipher;
use openssl::x509::{X509, X509Name};
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, IsCa, KeyIdMethod,
    KeyPair, RevokedCertParams, date_time_ymd,
};

use super::Postgres;
use crate::support::site::finish;
use crate::support::{Site, assert_has, free_port, sql};

const PASSWORD: &str = "pa?ss:#1";
const RULES: &str = "
    host all test 127.0.0.1/32 trust
    local all all trust
    host all app 127.0.0.1/32 scram-sha-256
    hostssl all holder 127.0.0.1/32 cert
    hostssl all sealed 127.0.0.1/32 trust
    hostnossl all plain 127.0.0.1/32 trust";
const SERIAL: u32 = 7;

type Authority = CertifiedIssuer<'static, KeyPair>;
/// The address, variables as in a shell, and the session as `client user database protocol`, or `refused`.
type Case<'a> = (&'a str, &'a str, &'a str);

fn parameters(common_name: &str, names: &[&str]) -> CertificateParams {
    let mut parameters = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters
}

fn authority(name: &str) -> Authority {
    let mut parameters = parameters(name, &[]);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// A version 1 certificate and its key, as the commands in PostgreSQL's manual have long made them.
fn version_1(common_name: &str, authority: &Authority) -> [String; 2] {
    let key = KeyPair::generate().unwrap();
    let [own, signer] = [&key, authority.key()].map(|key| PKey::private_key_from_der(key.serialized_der()).unwrap());
    let (mut certificate, mut name) = (X509::builder().unwrap(), X509Name::builder().unwrap());
    name.append_entry_by_text("CN", common_name).unwrap();
    certificate.set_subject_name(&name.build()).unwrap();
    certificate.set_issuer_name(X509::from_der(authority.der()).unwrap().subject_name()).unwrap();
    certificate.set_serial_number(&BigNum::from_u32(SERIAL).unwrap().to_asn1_integer().unwrap()).unwrap();
    certificate.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    certificate.set_not_after(&Asn1Time::days_from_now(30).unwrap()).unwrap();
    certificate.set_pubkey(&own).unwrap();
    certificate.sign(&signer, MessageDigest::sha256()).unwrap();
    [String::from_utf8(certificate.build().to_pem().unwrap()).unwrap(), key.serialize_pem()]
}

fn revocation_list(authority: &Authority, serial: u32) -> String {
    let (past, future) = (date_time_ymd(2020, 1, 1), date_time_ymd(2200, 1, 1));
    let revoked = RevokedCertParams {
        serial_number: u64::from(serial).into(),
        revocation_time: past,
        reason_code: None,
        invalidity_date: None,
    };
    let list = CertificateRevocationListParams {
        this_update: past,
        next_update: future,
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: vec![revoked],
        key_identifier_method: KeyIdMethod::Sha256,
    };
    list.signed_by(authority).unwrap().pem().unwrap()
}

struct Bench {
    server: Postgres,
    site: Site,
}

impl Bench {
    /// `ours.pem` is the authority that the server trusts, and `theirs.pem` another.
    fn new(ours: &Authority, identity: Option<[String; 2]>) -> Self {
        let settings = format!(
            "ssl = {}\nssl_ca_file = 'ours.pem'\nlog_connections = on\nlog_line_prefix = '%h '",
            identity.is_some()
        );
        let [certificate, key] = identity.unwrap_or_default();
        let server = Postgres::with_files(&[
            ("server.crt", &certificate),
            ("server.key", &key),
            ("ours.pem", &ours.pem()),
            ("postgresql.auto.conf", &settings),
            ("pg_hba.conf", RULES),
        ]);
        let users =
            format!("CREATE USER app PASSWORD '{PASSWORD}'; CREATE USER holder; CREATE USER sealed; CREATE USER plain");
        for statement in [&*users, "CREATE DATABASE app", "CREATE DATABASE work", r#"CREATE DATABASE "a@b c""#] {
            sql(&format!("{}/postgres", server.url()), statement).unwrap();
        }
        let bench = Self { server, site: Site::on_sqlite() };
        bench.write("ours.pem", &ours.pem(), 0o644);
        bench.write("theirs.pem", &authority("theirs").pem(), 0o644);
        bench
    }

    fn with_tls() -> (Self, Authority) {
        let ours = authority("ours");
        (Self::new(&ours, Some(version_1("localhost", &ours))), ours)
    }

    fn write(&self, file: &str, content: &str, mode: u32) {
        self.site.write(file, content);
        std::fs::set_permissions(self.site.path(file), PermissionsExt::from_mode(mode)).unwrap();
    }

    /// `<here>` is the server's address and port, and `<away>` a port that nothing listens on.
    fn fill(&self, text: &str) -> String {
        let folder = self.server.socket_folder().to_str().unwrap();
        text.replace("<here>", "127.0.0.1:<port>")
            .replace("<port>", &self.server.port.to_string())
            .replace("<away>", &free_port().to_string())
            .replace("<folder>", folder)
            .replace("<encoded folder>", &folder.replace('/', "%2F"))
    }

    /// The session that a command got, and all that it said.
    fn session(&self, mut command: Command, variables: &str) -> (String, String) {
        command.envs(self.fill(variables).split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        let seen = self.server.log().len();
        let output = finish(&mut command, b"");
        if output.code != 0 {
            return ("refused".into(), output.all());
        }
        let line = r"(?m)^(\S+) LOG:  connection authorized: user=(\S+) database=(.+) application_name=.*?(protocol=([^,]+).*)?$";
        let log = self.server.log();
        let found = regex::Regex::new(line).unwrap().captures_iter(&log[seen..]).last().expect("a session");
        let protocol = found.get(5).map_or("clear", |protocol| protocol.as_str());
        (format!("{} {} {} {protocol}", &found[1], &found[2], &found[3]).replace("127.0.0.1", "tcp"), output.all())
    }

    fn ours(&self, address: &str, variables: &str) -> (String, String) {
        self.session(self.site.command(&["status", "--store", &self.fill(address)]), variables)
    }

    #[track_caller]
    fn compare(&self, cases: &[Case]) {
        for (address, variables, expected) in cases {
            let psql = self.site.program("psql", &["-X", "-w", "-c", "", "-d", &self.fill(address)]);
            for (who, (session, said)) in
                [("psql", self.session(psql, variables)), ("we", self.ours(address, variables))]
            {
                assert_eq!(session, *expected, "{who}, with {variables} {address}: {said}");
            }
        }
    }
}

#[test]
fn the_parts_of_an_address_and_the_variables_name_the_same_session() {
    let (bench, _) = Bench::with_tls();
    let (app, all) = ("tcp app work TLSv1.3", "PGHOST=127.0.0.1 PGPORT=<port> PGUSER=app PGPASSWORD=pa?ss:#1");
    bench.compare(&[
        ("postgres://app:pa?ss:#1@<here>/work", "", app),
        ("postgresql://%61pp:pa%3Fss%3a%231@<here>/work?", "", app),
        ("postgres://app:wrong@<here>/work", all, "refused"),
        ("postgres://app:@<here>/work", all, app),
        ("postgres://<here>/work?user=app&password=pa?ss:#1&", "", app),
        ("postgres://test@127.0.0.1:<away>/app?port=<port>&dbname=work&user=app", all, app),
        ("postgres:///work?host=127.0.0.1&port=<port>&user=test", "", "tcp test work TLSv1.3"),
        ("postgres://test@unused.invalid:<port>/work?host=<folder>", "", "[local] test work clear"),
        ("postgres://test@<encoded folder>:<port>/work?sslmode=verify-full", "", "[local] test work clear"),
        ("postgres://app@unused.invalid:<port>/work?hostaddr=127.0.0.1", all, app),
        ("postgres://app@:<port>/work", "PGHOSTADDR=127.0.0.1 PGPASSWORD=pa?ss:#1", app),
        ("postgres://", all, "tcp app app TLSv1.3"),
        ("postgres://", &format!("{all} PGDATABASE=work"), app),
        ("postgres://127.0.0.1/a@b%20c", all, "tcp app a@b c TLSv1.3"),
        ("postgres://127.0.0.1:<away>,<here>/work?target_session_attrs=primary", all, app),
        ("postgres:///work?host=127.0.0.1,<folder>&port=<away>,<port>", all, "[local] app work clear"),
        ("postgres://app:wrong@<here>,<encoded folder>:<port>/work", "", "refused"),
        ("postgres:///work?port=1,2", all, "refused"),
        (
            "postgres:///work?target_session_attrs=read-write",
            &format!("{all} PGOPTIONS=--default_transaction_read_only=on"),
            "refused",
        ),
        ("postgres:///work?options=-c%20no_such_setting%3D1", all, "refused"),
        ("postgres:///work?application_name=a@b&fallback_application_name=c&client_encoding=UTF8", all, app),
        ("postgres:///work?gssencmode=disable&krbsrvname=x&sslcompression=0&sslsni=0&requirepeer=x", all, app),
        ("postgres:///work?keepalives=1&keepalives_idle=9&keepalives_interval=3&keepalives_count=2", all, app),
        ("postgres:///work?connect_timeout=0&tcp_user_timeout=9000&replication=false", all, app),
        ("postgres:///work?colour=red", all, "refused"),
        ("postgres:///work?sslmode", all, "refused"),
        ("postgres:///wo%rk", all, "refused"),
        ("postgres:///work", &format!("{all} PGGSSENCMODE=require"), "refused"),
    ]);
}

#[test]
fn the_password_file_and_the_service_file_fill_in_the_rest() {
    let (bench, _) = Bench::with_tls();
    let app = "tcp app work TLSv1.3";
    let lines = "# comment\nother:*:*:*:wrong\n*:*:app:app:wrong\n127.0.0.1:<port>:*:app:pa?ss\\:#1\r\n*:*:*:*:wrong\n";
    bench.write(".pgpass", &bench.fill(lines), 0o600);
    bench.write("right", "*:*:*:app:pa?ss\\:#1", 0o600);
    bench.write("open", "*:*:*:app:pa?ss\\:#1", 0o644);
    let services = "[other]\nuser=test\n\n[shop]\n# comment\nhost=127.0.0.1\n port=<port>\nuser=app\ndbname=work\n[last]\nsslmode=disable";
    bench.write(".pg_service.conf", &bench.fill(services), 0o644);
    bench.write("etc/pg_service.conf", &bench.fill("[wide]\nhost=<folder>\nport=<port>\nuser=app"), 0o644);
    bench.compare(&[
        ("postgres://app@<here>/work", "", app),
        ("postgres://app@<here>/work", "PGPASSWORD=wrong", "refused"),
        ("postgres://app@<here>/app", "", "refused"),
        ("postgres://app@<here>/app", "PGPASSFILE=right", "tcp app app TLSv1.3"),
        ("postgres://app@<here>/app?passfile=right", "", "tcp app app TLSv1.3"),
        ("postgres://app@<here>/work?passfile=open", "", "refused"),
        ("postgres://?service=shop", "PGUSER=test", app),
        ("postgres://test@", "PGSERVICE=shop", "tcp test work TLSv1.3"),
        ("postgres://?service=wide", "PGSYSCONFDIR=etc", "[local] app app clear"),
        ("postgres://?service=wide", "PGSERVICEFILE=etc/pg_service.conf", "[local] app app clear"),
        ("postgres://app@<here>/work?service=missing", "", "refused"),
    ]);
    assert_has(bench.ours("postgres://app@<here>/work?passfile=open", "").1, "give it mode 0600");
}

#[test]
fn tls_that_is_asked_for_in_any_way_is_never_left_out() {
    let bench = Bench::new(&authority("ours"), None);
    bench.write(".pg_service.conf", "[safe]\nsslmode=require", 0o644);
    let address = "postgres://app:pa?ss:#1@<here>/work";
    bench.compare(&[
        (address, "", "tcp app work clear"),
        (address, "PGSSLMODE=require", "refused"),
        (address, "PGSSLMODE=requier", "refused"),
        (address, "PGREQUIRESSL=1", "refused"),
        (address, "PGSERVICE=safe", "refused"),
        (address, "PGCHANNELBINDING=require", "refused"),
        (&format!("{address}?sslmode=require"), "", "refused"),
        (&format!("{address}?ssl%6Dode=requir%65"), "", "refused"),
        (&format!("{address}?sslmode=disable&sslmode=require"), "", "refused"),
        (&format!("{address}?ssl=true"), "", "refused"),
        (&format!("{address}?requiressl=1"), "", "refused"),
        (&format!("{address}?sslmode="), "PGSSLMODE=require", "refused"),
        (&format!("{address}?sslmode=prefer"), "PGSSLMODE=require", "tcp app work clear"),
    ]);
    assert_has(bench.ours(address, "PGSSLMODE=require").1, "does not support TLS");
}

#[test]
fn each_sslmode_checks_a_version_1_certificate_against_the_same_files() {
    let (bench, ours) = Bench::with_tls();
    bench.write("revoked.crl", &revocation_list(&ours, SERIAL), 0o644);
    bench.write("others.crl", &revocation_list(&ours, SERIAL + 1), 0o644);
    let (by_name, by_ip) = ("postgres://test@localhost:<port>/work", "postgres://test@<here>/work");
    let (sealed, clear) = ("tcp test work TLSv1.3", "tcp test work clear");
    bench.compare(&[
        (by_ip, "PGSSLMODE=disable", clear),
        (by_ip, "PGSSLMODE=allow", clear),
        (by_ip, "PGSSLMODE=require PGSSLMAXPROTOCOLVERSION=TLSv1.2", "tcp test work TLSv1.2"),
        (by_ip, "PGSSLMODE=require PGSSLROOTCERT=theirs.pem", "refused"),
        (by_ip, "PGSSLMODE=verify-ca", "refused"),
        (by_ip, "PGSSLMODE=verify-ca PGSSLROOTCERT=ours.pem", sealed),
        (by_ip, "PGSSLMODE=verify-full PGSSLROOTCERT=ours.pem", "refused"),
        (by_name, "PGSSLMODE=verify-full", "refused"),
        (by_name, "PGSSLMODE=verify-full PGSSLROOTCERT=ours.pem", sealed),
        (by_name, "PGSSLMODE=verify-full PGSSLROOTCERT=theirs.pem SSL_CERT_FILE=ours.pem", "refused"),
        (by_name, "PGSSLMODE=verify-full PGSSLROOTCERT=ours.pem PGSSLCRL=others.crl", sealed),
        (by_name, "PGSSLMODE=verify-full PGSSLROOTCERT=ours.pem PGSSLCRL=revoked.crl", "refused"),
        ("postgres://sealed@<here>/work?sslmode=allow", "", "tcp sealed work TLSv1.3"),
        ("postgres://plain@<here>/work", "", "tcp plain work clear"),
        ("postgres://plain@<here>/work?sslmode=require", "", "refused"),
        ("postgres://app:pa?ss:#1@<here>/work?channel_binding=require", "", "tcp app work TLSv1.3"),
    ]);
    // Where we differ: these check more than `psql` does, or as much as `sslrootcert=system` does in a newer one.
    assert_eq!(bench.ours(by_name, "PGSSLMODE=verify-full SSL_CERT_FILE=ours.pem").0, sealed);
    assert_has(bench.ours(by_ip, "PGSSLMODE=require PGSSLROOTCERT=missing.pem").1, "cannot read missing.pem");
    assert_has(bench.ours(by_ip, "PGSSLMODE=require PGSSLROOTCERT=ours.pem PGSSLCRL=missing.crl").1, "missing.crl");

    bench.write(".postgresql/root.crt", &bench.site.read("theirs.pem"), 0o644);
    bench.compare(&[(by_ip, "PGSSLMODE=require", "refused"), (by_ip, "", clear)]);
    bench.write(".postgresql/root.crt", &ours.pem(), 0o644);
    bench.compare(&[(by_name, "PGSSLMODE=verify-full", sealed), (by_ip, "PGSSLMODE=verify-ca", sealed)]);
    bench.write(".postgresql/root.crl", &bench.site.read("revoked.crl"), 0o644);
    bench.compare(&[(by_name, "PGSSLMODE=verify-full", "refused")]);
}

#[test]
fn a_self_signed_certificate_is_its_own_root_and_is_for_the_same_names() {
    let (mut subject, key) = (parameters("127.0.0.1", &["*.db.invalid"]), KeyPair::generate().unwrap());
    subject.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = subject.self_signed(&key).unwrap().pem();
    let bench = Bench::new(&authority("ours"), Some([certificate.clone(), key.serialize_pem()]));
    bench.write(".postgresql/root.crt", &certificate, 0o644);
    let (variables, sealed) = ("PGHOSTADDR=127.0.0.1 PGPORT=<port> PGSSLMODE=verify-full", "tcp test work TLSv1.3");
    bench.compare(&[
        ("postgres://test@127.0.0.1/work", variables, sealed),
        ("postgres://test@One.DB.invalid/work", variables, sealed),
        ("postgres://test@db.invalid/work", variables, "refused"),
        ("postgres://test@two.one.db.invalid/work", variables, "refused"),
        ("postgres://test@127.0.0.2/work", variables, "refused"),
    ]);
}

#[test]
fn a_client_certificate_comes_from_the_same_files() {
    let (bench, ours) = Bench::with_tls();
    let [certificate, key] = version_1("holder", &ours);
    let locked = PKey::private_key_from_pem(key.as_bytes()).unwrap();
    let locked = locked.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), b"sesame").unwrap();
    bench.write("holder.crt", &certificate, 0o644);
    bench.write("holder.key", &key, 0o600);
    bench.write("open.key", &key, 0o644);
    bench.write("locked.key", str::from_utf8(&locked).unwrap(), 0o600);
    let (address, held) = ("postgres://holder@<here>/work?sslmode=require", "tcp holder work TLSv1.3");
    let files = "PGSSLCERT=holder.crt PGSSLKEY=locked.key";
    bench.compare(&[
        (address, "", "refused"),
        (&format!("{address}&sslcert=holder.crt&sslkey=holder.key"), "", held),
        (&format!("{address}&sslkey=open.key"), files, "refused"),
        (&format!("{address}&sslpassword=sesame"), files, held),
        (&format!("{address}&sslpassword=wrong"), files, "refused"),
    ]);
    assert_has(bench.ours(address, files).1, "sslpassword does not open it");
    bench.write(".postgresql/postgresql.crt", &certificate, 0o644);
    bench.write(".postgresql/postgresql.key", &key, 0o600);
    bench.compare(&[(address, "", held)]);
}

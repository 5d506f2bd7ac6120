//! `rediss://`, with a private certificate authority.

use ratesluice::redis::RedisStore;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use redis::{Client, ClientTlsConfig, TlsCertificates};
use tempfile::TempDir;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use crate::rig::{PATIENCE, eventually, five_a_day, open, passes, role, this_test_again};
use crate::server::{Server, free_port, words};

/// The files of an authority, and of a certificate that serves both the server and its clients.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Certificates {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap());
        let (authority, key) = (authority.unwrap(), KeyPair::generate().unwrap());
        let own = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        let own = own.signed_by(&key, &authority).unwrap();

        let files = Certificates(TempDir::new().unwrap());
        for (name, pem) in
            [("ca", authority.pem()), ("cert", own.pem()), ("key", key.serialize_pem())]
        {
            std::fs::write(files.path(name), pem).unwrap();
        }
        files
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// The server, and the URL of its TLS port.
    fn server(&self, options: &str) -> (Server, String) {
        let [ca, cert, key] = ["ca", "cert", "key"].map(|name| self.path(name));
        let server = Server::with_options(|| {
            words(&format!(
                "--tls-port {} --tls-ca-cert-file {ca} --tls-cert-file {cert} --tls-key-file {key} \
                 --cluster-port {} {options}",
                free_port(),
                free_port()
            ))
        });
        let (_, port): (String, u16) = server.query(("CONFIG", "GET", "tls-port"));
        (server, format!("rediss://127.0.0.1:{port}/"))
    }

    fn client(&self, url: &str, identifies: bool) -> Client {
        let read = |name| std::fs::read(self.path(name)).unwrap();
        let own = ClientTlsConfig { client_cert: read("cert"), client_key: read("key") };
        let certificates =
            TlsCertificates { client_tls: identifies.then_some(own), root_cert: Some(read("ca")) };
        Client::build_with_tls(url, certificates).unwrap()
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_url_is_enough_where_the_system_trusts_the_authority() {
    if let Some(url) = role() {
        return assert_eq!(passes(&five_a_day(&open(&url)).build().unwrap(), 6).await, 5);
    }
    let files = Certificates::new();
    let (server, url) = files.server("--tls-auth-clients no");
    let untrusted = open(&url).ping().await.unwrap_err().to_string();
    assert!(untrusted.contains("UnknownIssuer"), "{untrusted}");

    let trusting = this_test_again(&url).env("SSL_CERT_FILE", files.path("ca")).output().unwrap();
    assert!(trusting.status.success(), "{trusting:?}");
    assert_eq!(server.keys(), ["ratesluice:{api}"]);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_client_of_the_users_own_brings_its_certificate() {
    let files = Certificates::new();
    let (_server, url) = files.server("--tls-auth-clients yes");
    let store =
        |identifies| RedisStore::from_client(files.client(&url, identifies)).timeout(PATIENCE);
    assert!(!store(false).ping().await.unwrap_err().is_timeout());
    assert_eq!(passes(&five_a_day(&store(true)).build().unwrap(), 6).await, 5);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_nodes_that_a_cluster_names_get_the_certificate_too() {
    let files = Certificates::new();
    let (node, _) = files.server("--cluster-enabled yes --tls-cluster yes");
    node.run(("CLUSTER", "ADDSLOTSRANGE", 0, 16_383));
    let is_up = async || node.query::<String>(("CLUSTER", "INFO")).contains("cluster_state:ok");
    eventually("the cluster forms", is_up).await;

    // The seed leads to the node by another port, so the node's own address is one that it learns.
    let (_, port): (String, u16) = node.query(("CONFIG", "GET", "tls-port"));
    let seed = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = files.client(&format!("rediss://{}/", seed.local_addr().unwrap()), true);
    tokio::spawn(async move {
        let (mut from, _) = seed.accept().await?;
        copy_bidirectional(&mut from, &mut TcpStream::connect(("127.0.0.1", port)).await?).await
    });
    let store = RedisStore::from_cluster_clients([client]).unwrap().timeout(PATIENCE);
    assert_eq!(passes(&five_a_day(&store).build().unwrap(), 6).await, 5);
}

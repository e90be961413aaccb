//! Who the server of `ascribe view` answers. What it answers is tested in a browser, by scripts/check-web.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::{Fixture, stdout, with_deadline};

struct Viewer {
    child: Child,
    url: String,
    address: String,
    token: String,
}

impl Viewer {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let url = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let parts: Vec<_> = url.split('/').map(String::from).collect();
        Self { child, address: parts[2].clone(), token: parts[3].clone(), url }
    }

    fn request(&self, line: &str, host: &str, body: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let head = format!("{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nContent-Length: {}", body.len());
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    fn ask(&self, body: &str) -> String {
        self.request(&format!("POST /{}/api", self.token), &self.address, body)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        // `timeout` hands it on.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let _ = self.child.wait();
    }
}

#[test]
fn it_answers_only_on_loopback_to_its_own_name_and_token() {
    let fixture = Fixture::split();
    let [viewer, other] = [(); 2].map(|()| Viewer::start(&mut fixture.command("view --no-open /dev/null")));
    assert!(viewer.address.starts_with("127.0.0.1:") && viewer.token.len() == 32 && viewer.token != other.token);
    let status = |path: &str, host| viewer.request(&format!("GET {path}"), host, "")[9..12].to_owned();
    let page = format!("/{}/", viewer.token);
    assert_eq!([status(&page, viewer.address.as_str()), status(&page, "localhost:8080")], ["200"; 2]);
    assert_eq!([status(&page, "example.test"), status(&page, "localhost.example.test:80")], ["403"; 2]);
    assert_eq!([status("/", "localhost"), status(&format!("/{}/", other.token), "localhost")], ["403"; 2]);
    assert_eq!(status(&format!("{page}../Cargo.toml"), "localhost"), "404");
    assert!(viewer.ask("not json").starts_with("HTTP/1.1 400"));
}

#[test]
fn it_serves_only_source_that_the_profile_names() {
    let fixture = Fixture::split();
    fs::write(fixture.dir().join("App.java"), "named").unwrap();
    fs::write(fixture.dir().join("Other.java"), "private").unwrap();
    let viewer = Viewer::start(&mut fixture.seal("p").command("view --no-open"));
    assert!(viewer.ask(r#"{"ask": "source", "frame": "a"}"#).contains(r#""text":"named""#));
    assert!(viewer.ask(r#"{"ask": "source", "frame": "Other.java"}"#).contains(r#""found":null"#));
}

#[test]
fn it_hands_its_address_to_the_browser() {
    let fixture = Fixture::split();
    let (browser, opened) = (fixture.dir().join("browser"), fixture.dir().join("opened"));
    fs::write(fixture.dir().join("script"), "#!/bin/sh\nprintf %s \"$1\" > opened\n").unwrap();
    fs::set_permissions(fixture.dir().join("script"), fs::Permissions::from_mode(0o755)).unwrap();
    // Copied by another process, since a file that this one has just written may still be busy in a forked child.
    assert!(
        with_deadline("sh")
            .args(["-c", "cp script browser && mkfifo opened"])
            .current_dir(fixture.dir())
            .status()
            .unwrap()
            .success()
    );
    let viewer = Viewer::start(fixture.seal("p").command("view").env("BROWSER", browser));
    assert_eq!(stdout(with_deadline("cat").arg(opened).output().unwrap()), viewer.url);
}

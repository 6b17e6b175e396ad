//! nginx with its Lua module, on loopback.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use super::process::TIMEOUT;
use super::{Host, Launch, Process, repository};

pub struct Nginx {
    pub process: Process,
    address: SocketAddr,
}

impl Nginx {
    /// A wrapper that lets the workers write: under a root master, they are another user.
    pub const OPEN_FOLDER: [&str; 4] = ["sh", "-c", r#"chmod 777 . && exec "$@""#, "sh"];

    /// Answers every request with a script of the repository. `directives` go at the top of the
    /// configuration, and `adjust` can change the command.
    pub fn start(
        nginx: &Host,
        script: &str,
        directives: &str,
        adjust: impl FnOnce(Launch) -> Launch,
    ) -> Self {
        Self::with_handlers(nginx, script, [directives, ""], adjust)
    }

    /// As `start`, with `handlers` for other phases in the location.
    pub fn with_handlers(
        nginx: &Host,
        script: &str,
        [directives, handlers]: [&str; 2],
        adjust: impl FnOnce(Launch) -> Launch,
    ) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let usr = super::unpacked("openresty/usr").display().to_string();
        let configuration = format!(
            "load_module {usr}/lib/nginx/modules/ndk_http_module.so;
            load_module {usr}/lib/nginx/modules/ngx_http_lua_module.so;
            daemon off;
            pid nginx.pid;
            {directives}
            events {{ worker_connections 1100; }}
            http {{
                access_log off;
                client_body_temp_path temp;
                fastcgi_temp_path temp;
                proxy_temp_path temp;
                scgi_temp_path temp;
                uwsgi_temp_path temp;
                lua_package_path '{usr}/share/lua/5.1/?.lua;;';
                server {{
                    listen {address};
                    location / {{ content_by_lua_file handler.lua; {handlers} }}
                }}
            }}"
        );
        let launch = nginx
            .command()
            .file("nginx.conf", configuration)
            .file("handler.lua", std::fs::read(repository(script)).expect(script))
            .args(["-p", ".", "-c", "nginx.conf", "-e", "stderr"]);
        let process = adjust(launch).spawn();
        // nginx writes its pid once the port is its own, so no stranger can be answering.
        process.wait_until("nginx to listen", |process| {
            process.path("nginx.pid").exists() && TcpStream::connect(address).is_ok()
        });
        Self { process, address }
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// The whole response to one request.
    pub fn get(&self) -> String {
        self.get_path("/")
    }

    /// Sends a request, and leaves the response to be read.
    pub fn ask(&self, path: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream
    }

    pub fn get_path(&self, path: &str) -> String {
        let mut response = String::new();
        self.ask(path).read_to_string(&mut response).unwrap();
        response
    }
}

//! The client's connection, and the text that goes to its console.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use super::wire::Client;
use crate::error::Result;
use crate::output::{Sink, Stream};
use crate::relay;

/// The two directions of the conversation: standard input and output, or one connection to `port`.
pub(super) fn open(port: Option<&str>) -> Result<(Box<dyn Read + Send>, Box<dyn Write + Send>)> {
    let Some(port) = port else {
        let (input, output) = relay::private_streams()?;
        return Ok((Box::new(input), Box::new(output)));
    };
    let port: u16 = port.parse().map_err(|_| failure!("'{port}' is not a port number"))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .map_err(|error| failure!("cannot listen on port {port}: {error}"))?;
    writeln!(io::stdout(), "Listening on {}", listener.local_addr()?)?;
    let (stream, _) = listener.accept()?;
    stream.set_nodelay(true)?;
    Ok((Box::new(stream.try_clone()?), Box::new(stream)))
}

/// Turns text into `output` events: the debugger's own, and the program's.
pub(super) struct OutputEvents {
    client: Client,
    /// It keeps the start of a character until the rest has come.
    decoder: encoding_rs::Decoder,
}

impl OutputEvents {
    pub(super) fn new(client: &Client) -> OutputEvents {
        OutputEvents {
            client: client.clone(),
            decoder: encoding_rs::UTF_8.new_decoder_without_bom_handling(),
        }
    }
}

impl Sink for OutputEvents {
    fn write(&mut self, _stream: Stream, text: &str) {
        self.client.output("console", text);
    }

    fn relay(&mut self, bytes: &[u8]) {
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
        let _ = self.decoder.decode_to_string(bytes, &mut text, false);
        if !text.is_empty() {
            self.client.output("stdout", &text);
        }
    }
}

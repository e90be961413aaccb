//! JFR's numbers, strings and records.

#[derive(Default)]
pub(super) struct Encoder(pub Vec<u8>);

const UTF8: u8 = 3;

impl Encoder {
    /// Seven bits to a byte, and all eight in the ninth.
    pub fn number(&mut self, number: impl Into<i64>) -> &mut Self {
        let mut rest = number.into() as u64;
        for _ in 0..8 {
            if rest < 0x80 {
                break;
            }
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.0.push(rest as u8);
        self
    }

    pub fn count(&mut self, count: usize) -> &mut Self {
        self.number(count as i64)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.push(UTF8);
        self.count(text.len()).0.extend(text.as_bytes());
        self
    }

    /// A record starts with its size, which counts its own bytes too.
    pub fn record(&mut self, kind: i64, fill: impl FnOnce(&mut Self)) {
        let mut body = Self::default();
        fill(body.number(kind));
        let size_with = |bytes: usize| body.0.len() + bytes;
        let bytes = (1..).find(|&bytes| size_with(bytes) < 1 << (7 * bytes)).expect("some length holds the size");
        self.count(size_with(bytes)).0.extend(body.0);
    }
}

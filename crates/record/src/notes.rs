//! What the user should know about a recording.

use ascribe_model::Diagnostic;

/// Each message once, with how often it came.
#[derive(Default)]
pub struct Notes(Vec<Diagnostic>);

impl Notes {
    pub fn add(&mut self, note: Diagnostic) {
        match self.0.iter_mut().find(|known| known.message == note.message) {
            Some(known) => known.count += note.count,
            None => self.0.push(note),
        }
    }

    pub fn info(&mut self, code: &str, message: &str) {
        self.add(Diagnostic::info(code, message));
    }

    pub fn warn(&mut self, code: &str, message: &str) {
        self.add(Diagnostic::warning(code, message));
    }

    /// The count may come from the target.
    pub fn warn_of_many(&mut self, count: u64, code: &str, message: &str) {
        self.add(Diagnostic { count: count.min(u32::MAX.into()) as i64, ..Diagnostic::warning(code, message) });
    }

    pub fn count_lost(&mut self, records: u64) {
        let message = "records were lost because the recorder was stopped or could not keep up, or the kernel dropped \
                       them; if they are many and the recorder ran all the time, use a longer interval (-i)";
        self.warn_of_many(records, "lost", message);
    }

    /// For a kind of note that comes by the thousand, each with a message of its own.
    pub fn add_unique(&mut self, note: Diagnostic) {
        self.0.push(note);
    }

    pub fn append(&mut self, other: &mut Self) {
        if self.0.is_empty() {
            std::mem::swap(self, other);
        }
        for note in other.take() {
            self.add(note);
        }
    }

    pub fn take(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.0)
    }
}

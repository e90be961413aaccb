//! How much of what may be secret in a profile is shown or handed on.

use ascribe_dataflow::Redactor;
use ascribe_model::{RunInfo, command};

use crate::parts::Message;

/// For the verbs that show a profile to its reader.
#[derive(clap::Args)]
pub struct ShowArgs {
    /// Show the whole command line of an imported file or an older profile
    #[arg(long)]
    full_command: bool,
}

/// For the verbs that write a file, which others may get.
#[derive(clap::Args)]
pub struct ShareArgs {
    /// Keep the whole command line, if the profile has it, in an output that only you can read
    #[arg(long)]
    pub full_command: bool,
    /// Leave out the literals of Spark's queries
    #[arg(long, conflicts_with = "full_command")]
    redact: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Disclosure {
    FullCommand,
    /// The command is whole only if its recorder was told to keep it.
    #[default]
    AsRecorded,
    ShortCommand,
    Redacted,
}

impl From<ShowArgs> for Disclosure {
    fn from(args: ShowArgs) -> Self {
        if args.full_command { Self::FullCommand } else { Self::AsRecorded }
    }
}

impl From<&ShareArgs> for Disclosure {
    fn from(args: &ShareArgs) -> Self {
        match args {
            ShareArgs { redact: true, .. } => Self::Redacted,
            ShareArgs { full_command: true, .. } => Self::FullCommand,
            _ => Self::ShortCommand,
        }
    }
}

impl Disclosure {
    fn limit_command(self, run: &mut RunInfo) {
        if self != Self::FullCommand && !(self == Self::AsRecorded && run.full_command) {
            (run.command, run.full_command) = (command::shortened(&run.command), false);
        }
    }

    /// Takes out of each message of one reading what is not to be disclosed.
    pub fn filter(self) -> impl FnMut(Message) -> Message {
        let mut redactor = (self == Self::Redacted).then(Redactor::default);
        move |mut message| {
            match &mut message {
                Message::Begin(run, _) | Message::Describe(run) => self.limit_command(run),
                Message::Rows(batch) => {
                    if let Some(redactor) = &mut redactor {
                        redactor.redact(batch);
                    }
                }
            }
            message
        }
    }
}

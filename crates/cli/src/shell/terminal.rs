//! The interactive prompt: history, completion, colour and statements of several lines.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;
use console::{Style, style};
use rquickjs::convert::List;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::DefaultHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Editor, Helper};

use super::engine::{Engine, Origin};
use super::lex::{self, Kind, Lexer};
use super::split::{End, Statements};
use crate::{interrupt, report};

const HISTORY_FILE: &str = ".ebbdb_history";
const HISTORY_ENTRIES: usize = 1000;
/// Input that holds one of these, in any case, stays out of the history file.
const SECRETS: [&str; 5] = ["password", "pwd", "secret", "createuser", ".auth("];

/// Reads and runs statements until the user leaves.
pub fn run(engine: &Engine, dir: &Path) -> Result<()> {
    interrupt::catch()?;
    let config = Config::builder().completion_type(CompletionType::List).history_ignore_space(true);
    let mut editor = Editor::<_, DefaultHistory>::with_config(config.max_history_size(HISTORY_ENTRIES)?.build())?;
    editor.set_helper(Some(Assistant(engine.clone())));
    // A shell works without history, so a file that is missing or can't be written is no error.
    let history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    let _ = history.as_ref().map(|path| editor.load_history(path));
    let greeting = format!("ebbdb {} on {}. Type `help` for help.", env!("CARGO_PKG_VERSION"), dir.display());
    engine.host.print(greeting.as_bytes());
    engine.host.flush();

    while !engine.host.has_ended() {
        interrupt::clear();
        let prompt = format!("{}> ", report::printable(&engine.call::<String>("databaseName", ()).unwrap_or_default()));
        let text = match editor.readline(&(prompt.as_str(), style(&prompt).bold().to_string())) {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        };
        let lower_case = text.to_lowercase();
        if !SECRETS.iter().any(|secret| lower_case.contains(secret)) {
            editor.add_history_entry(text.trim_end())?;
            let _ = history.as_ref().map(|path| editor.append_history(path));
        }
        for statement in Statements::new(&text, 1) {
            if engine.host.must_stop() {
                break;
            }
            engine.run(&statement, Origin::Terminal);
        }
    }
    Ok(())
}

struct Assistant<'js>(Engine<'js>);

impl Helper for Assistant<'_> {}

impl Hinter for Assistant<'_> {
    type Hint = String;
}

impl Validator for Assistant<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match Statements::new(context.input(), 1).last() {
            Some(last) if last.end == End::Unfinished => ValidationResult::Incomplete,
            _ => ValidationResult::Valid(None),
        })
    }
}

impl Completer for Assistant<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        let found = self.0.call("complete", (&line[..at],));
        let List((typed, names)): List<(String, _)> = found.unwrap_or(List(Default::default()));
        Ok((at - typed.len(), names))
    }
}

impl Highlighter for Assistant<'_> {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (mut out, mut done) = (String::new(), 0);
        for token in Lexer::new(line) {
            let colour = match token.kind {
                Kind::Text | Kind::BrokenText => Style::new().green(),
                Kind::Number => Style::new().yellow(),
                Kind::Comment => Style::new().dim(),
                Kind::Word if token.is_any(&["true", "false", "null"]) => Style::new().yellow(),
                Kind::Word if token.text.starts_with('$') => Style::new().cyan(),
                Kind::Word if !token.is_member && lex::is_prefix_word(token.text) => Style::new().magenta(),
                _ => continue,
            };
            out.extend([&line[done..token.start], &colour.apply_to(token.text).to_string()]);
            done = token.end();
        }
        (out + &line[done..]).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

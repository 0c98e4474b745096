//! Runs statements, shows their values and reports their errors.

use std::cell::RefCell;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, anyhow};
use console::style;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rquickjs::context::EvalOptions;
use rquickjs::convert::List;
use rquickjs::function::IntoArgs;
use rquickjs::{CatchResultExt, Ctx, Exception, FromJs, Function, Object, Promise, Result, Value};

use super::host::Host;
use super::lex::{Kind, Lexer};
use super::native::{self, Native};
use super::split::{Form, Statement, Statements};
use super::types::Types;
use crate::{interrupt, report};

/// The BSON types, which the native functions need before the rest can load.
const TYPES: [(&str, &str); 2] =
    [("values.js", include_str!("js/values.js")), ("conversion.js", include_str!("js/conversion.js"))];
const API: [(&str, &str); 6] = [
    ("errors.js", include_str!("js/errors.js")),
    ("cursor.js", include_str!("js/cursor.js")),
    ("writes.js", include_str!("js/writes.js")),
    ("collection.js", include_str!("js/collection.js")),
    ("database.js", include_str!("js/database.js")),
    ("prompt.js", include_str!("js/prompt.js")),
];

/// The global through which [`track_rejection`] reaches the script that keeps the rejected promises.
const REJECTION_HOOK: &str = "__trackRejection";

/// Where statements come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin<'a> {
    /// A file or `--eval`, with its name.
    Script(&'a str),
    /// Standard input that is not a terminal.
    Stream,
    /// A person.
    Terminal,
}

/// A JavaScript context with the shell's API in it.
#[derive(Clone)]
pub struct Engine<'js> {
    ctx: Ctx<'js>,
    /// The shell's side of the process.
    pub host: Rc<Host>,
    /// What the files of `js/` share.
    shell: Object<'js>,
    /// The variable that the last statement set, for a line that turns out to continue it.
    last_target: Rc<RefCell<Option<String>>>,
}

impl<'js> Engine<'js> {
    /// Loads the API.
    pub fn new(ctx: Ctx<'js>, host: Rc<Host>) -> anyhow::Result<Self> {
        let engine = Self { shell: Object::new(ctx.clone())?, ctx, host, last_target: Rc::default() };
        engine.load_api().catch(&engine.ctx).map_err(|error| anyhow!("the shell can't start: {error}"))?;
        Ok(engine)
    }

    fn load_api(&self) -> Result<()> {
        let native = Object::new(self.ctx.clone())?;
        let include = |name: &str, source: &str| -> Result<()> {
            let source = format!("(function (shell, native) {{ 'use strict'; {source}\n}})");
            self.evaluate::<Function>(source, name.into(), false)?.call((self.shell.clone(), native.clone()))
        };
        native::add_basics(&native)?;
        TYPES.iter().try_for_each(|(name, source)| include(name, source))?;
        let types = Types::new(&self.shell.get("types")?)?;
        Rc::new(Native { host: self.host.clone(), types }).add_to(&native)?;
        let engine = self.clone();
        native.set("load", Function::new(self.ctx.clone(), move |path: String| engine.load(&path)))?;
        native.set("rejectionHook", REJECTION_HOOK)?;
        API.iter().try_for_each(|(name, source)| include(name, source))
    }

    /// Calls one of the functions that `js/prompt.js` leaves in `shell`.
    pub fn call<R: FromJs<'js>>(&self, name: &str, arguments: impl IntoArgs<'js>) -> Result<R> {
        self.shell.get::<_, Function>(name)?.call(arguments)
    }

    /// Runs a text's statements until one fails, and tells whether none did.
    pub fn run_all(&self, text: &str, origin: Origin) -> bool {
        hoisted(text).all(|statement| self.run(&statement, origin))
    }

    /// Runs a statement and shows its value or its error. Tells whether it succeeded.
    pub fn run(&self, statement: &Statement, origin: Origin) -> bool {
        let result = self.value_of(statement, origin).and_then(|value| self.call::<()>("show", (value,)));
        let result = result.and_then(|()| self.finish_jobs());
        self.host.flush();
        if let Err(error) = &result {
            self.report(error, statement, origin);
        }
        result.is_ok() && !self.host.has_ended()
    }

    /// `load(path)`: runs a file without showing its values.
    fn load(&self, path: &str) -> Result<()> {
        let text =
            read_script(path.as_ref()).map_err(|error| Exception::throw_message(&self.ctx, &format!("{error:#}")))?;
        hoisted(&text).try_for_each(|statement| self.value_of(&statement, Origin::Script(path)).map(drop))
    }

    fn value_of(&self, statement: &Statement, origin: Origin) -> Result<Value<'js>> {
        if statement.form == Form::Command {
            return self.call("runShellCommand", (statement.text,));
        }
        let source = match origin {
            Origin::Script(_) => statement.text.to_owned(),
            _ => self.for_prompt(statement.text),
        };
        // The name carries the place, so that a stack trace can be turned back into a line of the input.
        let name = format!("{}@{}", origin.name(), statement.line);
        let awaits = source.contains("await");
        let evaluate = |source: String| match awaits {
            true => self.evaluate::<Promise>(source, name.clone(), true)?.finish::<Object>()?.get("value"),
            false => self.evaluate::<Value>(source, name.clone(), false),
        };
        let value =
            evaluate(if is_object_literal(&source) { format!("({})", source.trim_end_matches(';')) } else { source })?;
        value.as_promise().map_or(Ok(value.clone()), Promise::finish)
    }

    /// At a prompt a name can be declared again, and a line that begins with `.` can arrive after its statement ran.
    fn for_prompt(&self, text: &str) -> String {
        let tokens: Vec<_> = Lexer::new(text).take(3).map(|token| token.text).collect();
        if tokens.first() == Some(&".") {
            return match &*self.last_target.borrow() {
                Some(name) => format!("void ({name} = {name}{})", text.trim_end_matches(';')),
                None => format!("__lastValue(){text}"),
            };
        }
        *self.last_target.borrow_mut() = match tokens[..] {
            ["const" | "let" | "var", name, "="] => Some(name.to_owned()),
            [name, "=", next] if next != "=" && next != ">" => Some(name.to_owned()),
            _ => None,
        };
        match tokens[..] {
            [word @ ("const" | "let"), ..] => format!("{:1$}{2}", "var", word.len(), &text[word.len()..]),
            _ => text.to_owned(),
        }
    }

    fn evaluate<V: FromJs<'js>>(&self, source: String, name: String, promise: bool) -> Result<V> {
        let mut options = EvalOptions::default();
        (options.strict, options.promise, options.filename) = (false, promise, Some(name));
        self.ctx.eval_with_options(source, options)
    }

    fn finish_jobs(&self) -> Result<()> {
        if let Err(failure) = self.ctx.drain_jobs() {
            return Err(self.ctx.throw(failure.into_value(&self.ctx)?));
        }
        self.call("finishStatement", ())
    }

    fn report(&self, error: &rquickjs::Error, statement: &Statement, origin: Origin) {
        let thrown = self.ctx.catch();
        if self.host.has_ended() {
            return;
        }
        if interrupt::is_raised() {
            return report::complain("", "Stopped. What was written so far is kept.");
        }
        let described = match error {
            rquickjs::Error::Exception => self.call("describe", (thrown, statement.text)).catch(&self.ctx).ok(),
            rquickjs::Error::WouldBlock => Some(List(("Error: the promise can never settle".into(), None, None))),
            _ => Some(List((format!("Error: {error}"), None, None))),
        };
        let List((message, name, line)): List<(String, Option<String>, Option<usize>)> =
            described.unwrap_or(List(("Uncaught exception".into(), None, None)));
        let label = match name.as_deref().unwrap_or(origin.name()) {
            "" => "Uncaught".to_owned(),
            name => format!("{name}, line {}:", line.unwrap_or(statement.line)),
        };
        report::complain(style(label).for_stderr().red(), message);
    }
}

impl Origin<'_> {
    fn name(&self) -> &str {
        match self {
            Self::Script(name) => name,
            Self::Stream => "standard input",
            Self::Terminal => "",
        }
    }
}

/// The statements of a text, its function declarations first.
fn hoisted(text: &str) -> impl Iterator<Item = Statement<'_>> {
    let (functions, others): (Vec<_>, _) = Statements::new(text, 1).partition(|found| found.form == Form::Function);
    functions.into_iter().chain(others)
}

/// Whether `{ …` is meant as a value and not as a block.
fn is_object_literal(source: &str) -> bool {
    let tokens: Vec<_> = Lexer::new(source).filter(|token| token.kind != Kind::Comment).take(3).collect();
    matches!(&tokens[..], [open, _, colon] if open.text == "{" && colon.text == ":")
}

/// The text of a script file.
pub fn read_script(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    let mut decoder = DecodeReaderBytesBuilder::new();
    let file = std::fs::File::open(path).map(|file| decoder.utf8_passthru(true).strip_bom(true).build(file));
    file.and_then(|mut file| file.read_to_string(&mut text))
        .with_context(|| format!("can't read {}", path.display()))?;
    Ok(text)
}

/// Hears from QuickJS that a promise was rejected with nobody listening, or that someone now is.
pub fn track_rejection<'js>(ctx: Ctx<'js>, promise: Value<'js>, reason: Value<'js>, is_handled: bool) {
    let hook = ctx.globals().get::<_, Function>(REJECTION_HOOK);
    // The hook fails only when the statement is being stopped anyway.
    let _ = hook.and_then(|hook| hook.call::<_, ()>((promise, reason, is_handled))).catch(&ctx);
}

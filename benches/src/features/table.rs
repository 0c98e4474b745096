//! The results, as Markdown.

use std::time::Duration;

use super::Through;

/// The mean time of one repeat.
pub struct Row {
    pub name: &'static str,
    pub docs: i32,
    pub through: Through,
    pub ebbdb: Duration,
    pub mongodb: Duration,
    /// How MongoDB was asked.
    pub client: &'static str,
    pub agrees: bool,
}

impl Row {
    fn ratio(&self) -> f64 {
        self.mongodb.div_duration_f64(self.ebbdb)
    }
}

/// Wrong answers come first, and then the worst ratios.
pub fn markdown(rows: &mut [Row]) -> String {
    rows.sort_by(|a, b| a.agrees.cmp(&b.agrees).then(a.ratio().total_cmp(&b.ratio())));
    let line = |row @ Row { name, docs, through, ebbdb, mongodb, client, agrees }: &Row| {
        let ratio = if *agrees { format!("{:.2}", row.ratio()) } else { "WRONG ANSWER".into() };
        let through = format!("{through:?}").to_lowercase();
        format!("| {ratio} | `{name}` | {docs} | {through} | {ebbdb:.1?} | {mongodb:.1?} | {client} |\n")
    };
    let header = "| Times as fast | Scenario | Documents | Through | ebbdb | MongoDB | Its client |\n";
    format!("{header}|--:|---|--:|---|--:|--:|---|\n{}", String::from_iter(rows.iter().map(line)))
}

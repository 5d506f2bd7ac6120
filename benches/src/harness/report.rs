//! Markdown on standard output, row by row as it is measured.

/// Chooses which rows to measure, and prints them.
#[derive(Debug, Default)]
pub struct Report {
    filters: Vec<String>,
    title: String,
    /// Held back until the first row, so that a table with none leaves no trace.
    heading: Option<String>,
    rows: usize,
    faults: Vec<String>,
}

impl Report {
    /// A report of the rows that match all of `filters`.
    pub fn new(filters: impl Iterator<Item = String>) -> Self {
        Self { filters: filters.map(|filter| filter.to_lowercase()).collect(), ..Self::default() }
    }

    /// Whether nothing has been printed.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The rows whose calls left the path that they name, and whose figures are therefore void.
    pub fn faults(&self) -> &[String] {
        &self.faults
    }

    pub(crate) fn fault(&mut self, row: &str, cause: &str) {
        self.faults.push(format!("{}: {row}: {cause}", self.title));
    }

    pub(crate) fn table(&mut self, title: &str, caption: &str, columns: &[&str]) {
        let rule = "---|".repeat(columns.len());
        let columns = columns.join(" | ");
        self.title = title.to_owned();
        self.heading = Some(format!("\n### {title}\n\n{caption}\n\n| {columns} |\n|{rule}"));
    }

    pub(crate) fn wants(&self, row: &str) -> bool {
        let name = format!("{}: {row}", self.title).to_lowercase();
        self.filters.iter().all(|filter| name.contains(filter))
    }

    pub(crate) fn row(&mut self, name: &str, cells: &[String]) {
        if let Some(heading) = self.heading.take() {
            println!("{heading}");
        }
        println!("| {name} | {} |", cells.join(" | "));
        self.rows += 1;
    }
}

/// The cell that says whether a target is met; empty where there is none.
pub fn verdict(met: Option<bool>) -> String {
    met.map_or("", |met| if met { "yes" } else { "**no**" }).to_owned()
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

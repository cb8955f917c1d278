//! Text in columns.

use super::style::width;

/// Left-aligned columns, each as wide as its widest cell.
pub(crate) struct Table {
    widths: Vec<usize>,
    /// A row of one cell is a note, which takes no part in the columns.
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with these headings and least widths.
    pub(crate) fn new(columns: &[(&str, usize)]) -> Table {
        let mut table = Table { widths: columns.iter().map(|column| column.1).collect(), rows: Vec::new() };
        table.row(columns.iter().map(|column| column.0.to_owned()).collect());
        table
    }

    pub(crate) fn row(&mut self, cells: Vec<String>) {
        for (column, cell) in self.widths.iter_mut().zip(&cells) {
            *column = width(cell).max(*column);
        }
        self.rows.push(cells);
    }

    /// Adds a line below the last row.
    pub(crate) fn note(&mut self, text: String) {
        self.rows.push(vec![text]);
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        for row in &self.rows {
            for (index, (cell, column)) in row.iter().zip(&self.widths).enumerate() {
                text.push_str(cell);
                if index + 1 < row.len() {
                    text.extend(std::iter::repeat_n(' ', column + 1 - width(cell)));
                }
            }
            text.push('\n');
        }
        text
    }
}

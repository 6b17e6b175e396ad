//! The live view on a terminal, and its keys.

use std::time::Duration;

use anyhow::Result;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, TableState};
use ratatui::{DefaultTerminal, Frame};

use super::picture::{Choice, METRICS, Picture};

const KEYS: &str =
    "Tab or 1 2 3 view   l labels   s sort   space pause   \u{2191}\u{2193} scroll   q quit";

pub struct Screen {
    terminal: DefaultTerminal,
    choice: Choice,
    first_row: usize,
    pub is_paused: bool,
}

impl Screen {
    pub fn new(choice: Choice) -> Result<Self> {
        Ok(Self { terminal: ratatui::try_init()?, choice, first_row: 0, is_paused: false })
    }

    pub fn draw(&mut self, picture: &Picture) -> Result<()> {
        let Self { terminal, choice, first_row, is_paused } = self;
        terminal.draw(|frame| draw(frame, picture, choice, first_row, *is_paused))?;
        Ok(())
    }

    /// Waits so long for a key. False if it is to end.
    pub fn listen(&mut self, picture: &Picture, patience: Duration) -> Result<bool> {
        if !event::poll(patience)? {
            return Ok(true);
        }
        if let Event::Key(key) = event::read()? {
            let (before, choice) = (self.choice.clone(), &mut self.choice);
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => return Ok(false),
                KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                    return Ok(false);
                }
                KeyCode::Tab | KeyCode::Right => {
                    choice.metric = (choice.metric + 1) % METRICS.len()
                }
                KeyCode::BackTab | KeyCode::Left => {
                    choice.metric = (choice.metric + METRICS.len() - 1) % METRICS.len()
                }
                KeyCode::Char(digit @ '1'..='3') => choice.metric = digit as usize - '1' as usize,
                KeyCode::Char('l') => {
                    let keys = picture.keys();
                    let next = keys
                        .iter()
                        .position(|it| Some(it) == choice.key.as_ref())
                        .map_or(0, |it| it + 1);
                    choice.key = keys.get(next).cloned();
                }
                KeyCode::Char('s') => choice.is_by_total ^= true,
                KeyCode::Char(' ' | 'p') => self.is_paused ^= true,
                KeyCode::Down => self.first_row += 1,
                KeyCode::Up => self.first_row = self.first_row.saturating_sub(1),
                _ => {}
            }
            if self.choice != before {
                self.first_row = 0;
            }
        }
        self.draw(picture).map(|()| true)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = ratatui::try_restore();
    }
}

fn draw(
    frame: &mut Frame,
    picture: &Picture,
    choice: &Choice,
    first_row: &mut usize,
    is_paused: bool,
) {
    let (line, table) = (Constraint::Length(1), picture.table(choice));
    let [title, summary, _, subject, body, keys] =
        Layout::vertical([line, line, line, line, Constraint::Fill(1), line]).areas(frame.area());
    frame.render_widget(picture.title.as_str().bold(), title);
    frame.render_widget(picture.summary(), summary);
    frame.render_widget(
        Line::from(
            [table.title.bold(), "  ".into(), if is_paused { " paused " } else { "" }.reversed()]
                .to_vec(),
        ),
        subject,
    );
    frame.render_widget(KEYS.dim(), keys);

    let row = |cells: [String; 4]| {
        Row::new(cells.into_iter().enumerate().map(|(column, text)| {
            if column < 3 { Line::from(text).right_aligned() } else { Line::from(text) }
        }))
    };
    let mut headings = table.headings.map(String::from);
    headings[1 + usize::from(choice.is_by_total)].insert(0, '\u{25be}');
    *first_row = (*first_row).min(table.rows.len().saturating_sub(1));
    let widths =
        [Constraint::Length(12), Constraint::Length(7), Constraint::Length(7), Constraint::Fill(1)];
    let rows = Table::new(table.rows.into_iter().map(row), widths)
        .header(row(headings).reversed())
        .column_spacing(2);
    frame.render_stateful_widget(rows, body, &mut TableState::new().with_offset(*first_row));
}

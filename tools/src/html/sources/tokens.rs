//! Splits Lua text into tokens. Line ends are already `\n`.

use memchr::memmem;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Name,
    Number,
    String,
    /// A keyword, an operator, or a byte that is no part of Lua.
    Word(&'a str),
    End,
}

const KEYWORDS: [&str; 21] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in", "local",
    "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];
const LONG_OPERATORS: [&str; 7] = ["...", "..", "==", "~=", "<=", ">=", "::"];
const INVALID: Token = Token::Word("");

#[derive(Clone)]
pub struct Tokens<'a> {
    rest: &'a [u8],
    /// Where the last token ended.
    pub line: u32,
    /// The text of the last name.
    pub last: &'a [u8],
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut tokens = Self { rest: text, line: 1, last: b"" };
        if text.starts_with(b"#") {
            tokens.take_while(|&byte| byte != b'\n');
        }
        tokens
    }

    pub fn read(&mut self) -> Token<'a> {
        loop {
            self.take_while(|byte| byte.is_ascii_whitespace() || *byte == 0x0b);
            if !self.rest.starts_with(b"--") {
                break;
            }
            self.take(2);
            match self.long_string() {
                Some(INVALID) => return INVALID,
                Some(_) => {}
                None => _ = self.take_while(|&byte| byte != b'\n'),
            }
        }
        match *self.rest {
            [] => Token::End,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            [quote @ (b'"' | b'\''), ..] => self.string(quote),
            [first, ..] if is_in_name(&first) => {
                self.last = self.take_while(is_in_name);
                let keyword = KEYWORDS.into_iter().find(|keyword| keyword.as_bytes() == self.last);
                keyword.map_or(Token::Name, Token::Word)
            }
            _ => self.long_string().unwrap_or_else(|| {
                let long = LONG_OPERATORS.iter().find(|it| self.rest.starts_with(it.as_bytes()));
                str::from_utf8(self.take(long.map_or(1, |it| it.len())))
                    .map_or(INVALID, Token::Word)
            }),
        }
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.line += taken.iter().filter(|&&byte| byte == b'\n').count() as u32;
        taken
    }

    fn take_while(&mut self, goes_on: impl Fn(&u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().take_while(|byte| goes_on(byte)).count())
    }

    /// The sign of an exponent is left to be read as an operator.
    fn number(&mut self) -> Token<'a> {
        self.take_while(|byte| is_in_name(byte) || *byte == b'.');
        Token::Number
    }

    fn string(&mut self, quote: u8) -> Token<'a> {
        self.take(1);
        loop {
            match *self.rest {
                [b'\\', b'z', ..] => {
                    self.take(2);
                    self.take_while(u8::is_ascii_whitespace)
                }
                [b'\\', _, ..] => self.take(2),
                [] | [b'\n', ..] => return INVALID,
                [byte, ..] if byte == quote => {
                    self.take(1);
                    return Token::String;
                }
                _ => self.take(1),
            };
        }
    }

    /// `None` if none starts here.
    fn long_string(&mut self) -> Option<Token<'a>> {
        let inside = self.rest.strip_prefix(b"[")?;
        let level = inside.iter().take_while(|&&byte| byte == b'=').count();
        let inside = inside[level..].strip_prefix(b"[")?;
        let closing = format!("]{}]", "=".repeat(level));
        let Some(length) = memmem::find(inside, closing.as_bytes()) else { return Some(INVALID) };
        self.take(length + 2 * closing.len());
        Some(Token::String)
    }
}

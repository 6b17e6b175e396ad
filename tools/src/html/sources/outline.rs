//! Follows Lua's grammar through a text, to tell whether it is a program and where its functions
//! end. The text can come from a capture, so unlike a general parser this builds no tree and
//! bounds its depth.

use super::tokens::Token::{self, End, Name, Number, Word};
use super::tokens::Tokens;

/// LuaJIT's own limit on nesting.
const DEEPEST: u32 = 200;
const BINARY: [&str; 15] =
    ["+", "-", "*", "/", "%", "^", "..", "==", "~=", "<", "<=", ">", ">=", "and", "or"];

#[derive(Default)]
pub struct Outline {
    /// Whether it is all Lua, with a function, a `local`, a loop or a branch. Assignments and
    /// calls do not count: many files of settings and keys would pass for those.
    pub is_program: bool,
    /// The first and last line of each function, as far as the text is Lua.
    pub functions: Vec<[u32; 2]>,
}

impl Outline {
    pub fn of(text: &[u8]) -> Self {
        let mut tokens = Tokens::new(text);
        let next = tokens.read();
        let mut parser = Parser { tokens, next, depth: 0, outline: Self::default() };
        let is_whole = parser.block().and_then(|()| parser.expect(End)).is_some();
        Self { is_program: is_whole && parser.outline.is_program, ..parser.outline }
    }
}

/// Each rule gives `None` at the first token that does not fit.
struct Parser<'a> {
    tokens: Tokens<'a>,
    next: Token<'a>,
    depth: u32,
    outline: Outline,
}

type Rule<'a> = fn(&mut Parser<'a>) -> Option<()>;

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.next, self.tokens.read())
    }

    fn expect(&mut self, token: Token) -> Option<()> {
        (self.next == token).then(|| _ = self.advance())
    }

    fn word(&mut self, word: &str) -> Option<()> {
        self.expect(Word(word))
    }

    fn takes(&mut self, word: &str) -> bool {
        self.word(word).is_some()
    }

    fn is_at(&self, words: &[&str]) -> bool {
        matches!(self.next, Word(word) if words.contains(&word))
    }

    fn name(&mut self) -> Option<()> {
        self.expect(Name)
    }

    fn list(&mut self, separators: &[&str], item: Rule<'a>) -> Option<()> {
        item(self)?;
        while self.is_at(separators) {
            self.advance();
            item(self)?;
        }
        Some(())
    }

    fn nested(&mut self, rule: Rule<'a>) -> Option<()> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= DEEPEST)?;
        rule(self)?;
        self.depth -= 1;
        Some(())
    }

    fn ends_block(&self) -> bool {
        self.next == End || self.is_at(&["end", "else", "elseif", "until"])
    }

    fn block(&mut self) -> Option<()> {
        while !self.ends_block() {
            self.nested(Self::statement)?;
        }
        Some(())
    }

    fn block_between(&mut self, opening: &str, closing: &str) -> Option<()> {
        self.word(opening)?;
        self.block()?;
        self.word(closing)
    }

    fn statement(&mut self) -> Option<()> {
        self.outline.is_program |= self.is_at(&["local", "for", "while", "repeat", "if"]);
        let line = self.tokens.line;
        match self.next {
            Word("do") => return self.block_between("do", "end"),
            Word("repeat") => {
                return self.block_between("repeat", "until").and_then(|()| self.value());
            }
            Name | Word("(") => return self.assignment_or_call(),
            _ => {}
        }
        match self.advance() {
            Word(";" | "break") => Some(()),
            Word("::") => self.name().and_then(|()| self.word("::")),
            Word("return") if self.ends_block() || self.is_at(&[";"]) => Some(()),
            Word("return") => self.values(),
            Word("while") => self.value().and_then(|()| self.block_between("do", "end")),
            Word("for") => {
                self.list(&[","], Self::name)?;
                self.word("=").or_else(|| self.word("in"))?;
                self.values()?;
                self.block_between("do", "end")
            }
            Word("if") => {
                self.list(&["elseif"], |it| {
                    it.value()?;
                    it.word("then")?;
                    it.block()
                })?;
                self.word("end").or_else(|| self.block_between("else", "end"))
            }
            Word("function") => self.list(&[".", ":"], Self::name).and_then(|()| self.body(line)),
            Word("local") if self.takes("function") => {
                self.name().and_then(|()| self.body(self.tokens.line))
            }
            Word("local") => {
                self.list(&[","], Self::name)?;
                if self.takes("=") { self.values() } else { Some(()) }
            }
            _ => None,
        }
    }

    fn assignment_or_call(&mut self) -> Option<()> {
        // `goto` is a name too, except before another.
        if self.next == Name && self.tokens.last == b"goto" && self.tokens.clone().read() == Name {
            return self.name().and_then(|()| self.name());
        }
        if self.chain()? {
            return Some(());
        }
        while self.takes(",") {
            self.chain()?;
        }
        self.word("=").and_then(|()| self.values())
    }

    /// `first` is the line that LuaJIT says defines it.
    fn body(&mut self, first: u32) -> Option<()> {
        self.word("(")?;
        if !self.is_at(&[")"]) {
            self.list(&[","], |it| it.name().or_else(|| it.word("...")))?;
        }
        self.word(")")?;
        self.block()?;
        let last = self.tokens.line;
        self.word("end")?;
        self.outline.functions.push([first, last]);
        self.outline.is_program = true;
        Some(())
    }

    fn values(&mut self) -> Option<()> {
        self.list(&[","], Self::value)
    }

    fn value(&mut self) -> Option<()> {
        self.nested(|it| it.list(&BINARY, Self::operand))
    }

    fn operand(&mut self) -> Option<()> {
        while self.is_at(&["-", "not", "#"]) {
            self.advance();
        }
        match self.next {
            Number | Token::String | Word("nil" | "true" | "false" | "...") => {
                self.expect(self.next)
            }
            Word("function") => self.word("function").and_then(|()| self.body(self.tokens.line)),
            Word("{") => self.table(),
            _ => self.chain().map(drop),
        }
    }

    /// The likes of `a.b[c](d)`. Gives whether it ends in a call.
    fn chain(&mut self) -> Option<bool> {
        self.name().or_else(|| self.value_between("(", ")"))?;
        let mut is_call = false;
        loop {
            let indexes = self.is_at(&[".", "["]);
            match self.next {
                Word(".") => self.word(".").and_then(|()| self.name()),
                Word("[") => self.value_between("[", "]"),
                Word(":") => {
                    self.word(":").and_then(|()| self.name()).and_then(|()| self.arguments())
                }
                Word("(" | "{") | Token::String => self.arguments(),
                _ => return Some(is_call),
            }?;
            is_call = !indexes;
        }
    }

    fn value_between(&mut self, opening: &str, closing: &str) -> Option<()> {
        self.word(opening)?;
        self.value()?;
        self.word(closing)
    }

    fn arguments(&mut self) -> Option<()> {
        if !self.takes("(") {
            return self.expect(Token::String).or_else(|| self.table());
        }
        self.word(")").or_else(|| self.values().and_then(|()| self.word(")")))
    }

    fn table(&mut self) -> Option<()> {
        self.word("{")?;
        self.list(&[",", ";"], |it| match it.next {
            Word("}") => Some(()),
            Word("[") => {
                it.value_between("[", "]").and_then(|()| it.word("=")).and_then(|()| it.value())
            }
            _ => it.list(&["="], Self::value),
        })?;
        self.word("}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_end_at_their_own_end() {
        let text = br#"#!/opt/game
            function a.b:c(...) -- end
              local s = "end\"" .. 'e\z
                nd' .. [==[ ]] end
              ]==] --[[ end
              ]] if s then goto x elseif 1e-3 > 0x1p+2 then return else end ::x::
              repeat local t = { [1] = f "x", g = function() end; -#s, } until t.g()
            end
            for i, v in pairs{} do while not v do break end end
            return function
            (x) do x[1], x.y = (x):f(), 2ULL end
            end"#;
        let outline = Outline::of(text);
        assert_eq!((outline.is_program, outline.functions), (true, vec![[7, 7], [2, 8], [11, 12]]));
    }

    #[test]
    fn other_text_is_no_program() {
        let deep = format!("local a = {}1{}", "(".repeat(100_000), ")".repeat(100_000));
        for text in [
            "",
            "password = 'secret'\nTOKEN=abc",
            "return { password = 'secret' }",
            "my local password is secret",
            "#!/bin/sh\nf() { local password=secret; }",
            "App.configure do config.key = 'secret' end",
            "function login() { send('secret') }",
            "-----BEGIN KEY-----\nb3Bl+bnNz/aC1r=\n-----END KEY-----",
            "local a = 'unfinished",
            "local a --[[ unfinished",
            &deep,
        ] {
            assert!(!Outline::of(text.as_bytes()).is_program, "{text:.80}");
        }
    }
}

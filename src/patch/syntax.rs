//! A Python file's syntax tree. This is the only file that knows the parser.

use std::ops::Range;
use std::path::PathBuf;

use tree_sitter::{Node, Parser, Tree};

pub struct Module {
    pub path: PathBuf,
    pub text: String,
    pub is_library: bool,
    tree: Tree,
}

impl Module {
    pub fn parse(path: PathBuf, text: String, is_library: bool) -> Option<Self> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_python::LANGUAGE.into()).ok()?;
        let tree = parser.parse(&text, None)?;
        let is_python =
            path.extension().is_some_and(|it| it == "py") || !tree.root_node().has_error();
        is_python.then_some(Self { path, text, is_library, tree })
    }

    pub fn root(&self) -> Syntax<'_> {
        Syntax { node: self.tree.root_node(), module: self }
    }

    pub fn newline(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    /// The name under which the file's top level has imported a module.
    pub fn name_of_import(&self, module: &str) -> Option<&str> {
        let imports = self.root().children().filter(|it| it.kind() == "import_statement");
        imports.flat_map(Syntax::children).find_map(|name| match name.field("alias") {
            Some(alias) => (name.field("name")?.text() == module).then(|| alias.text()),
            None => name.text().split('.').next().filter(|&top| top == module),
        })
    }
}

/// A node of a module's tree. Its kinds and fields are those of tree-sitter's grammar for Python.
#[derive(Clone, Copy)]
pub struct Syntax<'m> {
    node: Node<'m>,
    pub module: &'m Module,
}

impl PartialEq for Syntax<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

impl<'m> Syntax<'m> {
    fn of(self, node: Node<'m>) -> Self {
        Self { node, module: self.module }
    }

    pub fn kind(self) -> &'m str {
        self.node.kind()
    }

    pub fn range(self) -> Range<usize> {
        self.node.byte_range()
    }

    pub fn text(self) -> &'m str {
        &self.module.text[self.range()]
    }

    /// Its first and last lines, from 1.
    pub fn lines(self) -> (u32, u32) {
        (self.node.start_position().row as u32 + 1, self.node.end_position().row as u32 + 1)
    }

    /// The line and the byte at which it ends, as Python counts them.
    pub fn end(self) -> (u32, u32) {
        (self.lines().1, self.node.end_position().column as u32)
    }

    /// What comes before it on its line, if that is only indentation.
    pub fn indentation(self) -> Option<&'m str> {
        let before = &self.module.text[..self.range().start];
        before.rsplit('\n').next().filter(|lead| lead.trim().is_empty())
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.node.child_by_field_name(name).map(|node| self.of(node))
    }

    pub fn parent(self) -> Option<Self> {
        self.node.parent().map(|node| self.of(node))
    }

    /// Itself, and then each node that it lies in.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |syntax| syntax.parent())
    }

    /// Its children, without comments and punctuation.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let nodes = Vec::from_iter(self.node.named_children(&mut self.node.walk()));
        nodes.into_iter().filter(|node| !node.is_extra()).map(move |node| self.of(node))
    }

    /// Itself and all that lies in it, in the order of the text.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(Vec::from_iter(next.children()).into_iter().rev());
            Some(next)
        })
    }

    /// The comma that follows it in a list.
    pub fn comma_after(self) -> Option<Self> {
        self.node.next_sibling().filter(|node| node.kind() == ",").map(|node| self.of(node))
    }

    /// The `def` that it lies in.
    pub fn function(self) -> Option<Self> {
        self.ancestors().skip(1).find(|syntax| syntax.kind() == "function_definition")
    }

    /// The statements of its own function that it lies in, outermost first.
    pub fn statements(self) -> Vec<Self> {
        let own = self.ancestors().take_while(|syntax| syntax.kind() != "function_definition");
        let is_statement = |syntax: &Self| {
            syntax.parent().is_some_and(|it| ["block", "module"].contains(&it.kind()))
        };
        let mut statements = Vec::from_iter(own.filter(is_statement));
        statements.reverse();
        statements
    }

    /// The last name in the function of a call: `sample` for `latents.sample()`.
    pub fn callee(self) -> &'m str {
        let function = self.field("function");
        function.map_or("", |function| function.field("attribute").unwrap_or(function).text())
    }

    /// The arguments of a call that have no keyword, up to the first that is unpacked.
    pub fn positional_arguments(self) -> impl Iterator<Item = Self> {
        let list = self.field("arguments").filter(|list| list.kind() == "argument_list");
        list.into_iter().flat_map(Self::children).take_while(|argument| {
            !["keyword_argument", "list_splat", "dictionary_splat"].contains(&argument.kind())
        })
    }

    /// The names and the values of a call's keywords.
    pub fn keywords(self) -> impl Iterator<Item = (&'m str, Self)> {
        let all = self.field("arguments").into_iter().flat_map(Self::children);
        let keywords = all.filter(|argument| argument.kind() == "keyword_argument");
        keywords
            .filter_map(|keyword| Some((keyword.field("name")?.text(), keyword.field("value")?)))
    }

    pub fn keyword(self, name: &str) -> Option<Self> {
        self.keywords().find(|keyword| keyword.0 == name).map(|keyword| keyword.1)
    }

    /// The parameters of a `def` that have a name of their own.
    pub fn parameters(self) -> Vec<Parameter<'m>> {
        let mut parameters = Vec::new();
        let mut place = Some(0);
        for syntax in self.field("parameters").into_iter().flat_map(Self::children) {
            let name = syntax.field("name").or_else(|| syntax.children().next()).unwrap_or(syntax);
            if syntax.text().starts_with('*') {
                place = None;
            } else if name.kind() == "identifier" && !["self", "cls"].contains(&name.text()) {
                parameters.push(Parameter {
                    name: name.text(),
                    place,
                    default: syntax.field("value"),
                });
                place = place.map(|place| place + 1);
            }
        }
        parameters
    }

    /// Whether some part of it gives a value to a variable, or to a member of it.
    pub fn binds(self, variable: &str) -> bool {
        let targets = self.descendants().filter_map(|syntax| match syntax.kind() {
            "assignment" | "augmented_assignment" | "for_statement" => syntax.field("left"),
            "as_pattern" => syntax.field("alias"),
            "named_expression" => syntax.field("name"),
            _ => None,
        });
        targets.flat_map(Self::descendants).any(|name| name.text() == variable)
    }
}

#[derive(Clone, Copy)]
pub struct Parameter<'m> {
    pub name: &'m str,
    /// Its place among the arguments of a call, unless it takes a keyword only.
    pub place: Option<usize>,
    pub default: Option<Syntax<'m>>,
}

impl Parameter<'_> {
    /// What `call` gives it.
    pub fn argument_in<'c>(self, call: Syntax<'c>) -> Option<Syntax<'c>> {
        call.keyword(self.name).or_else(|| call.positional_arguments().nth(self.place?))
    }
}

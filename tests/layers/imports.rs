//! Reading from a crate's source which module uses which other's items. Tests are left out.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use syn::visit::{self, Visit};

pub type ModulePath = Vec<String>;

/// One module's use of an item of another.
pub struct Import {
    pub from: ModulePath,
    /// The module that defines the item, whichever re-exports it.
    pub to: ModulePath,
    pub name: String,
    /// The path in the source, from the crate's root.
    pub as_written: Vec<String>,
}

impl fmt::Display for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} imports {}::{}", self.from.join("::"), self.to.join("::"), self.name)
    }
}

/// What one file says, with its paths as they are written.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// What each `use` binds.
    bound: BTreeMap<String, Vec<String>>,
    globs: Vec<Vec<String>>,
    /// Each path in a `use` or in code, and whether it is a `pub use`.
    paths: Vec<(Vec<String>, bool)>,
}

struct Crate(BTreeMap<ModulePath, Module>);

pub fn of_crate(src: &Path) -> Vec<Import> {
    let mut modules = Crate(BTreeMap::new());
    modules.read(src, Vec::new());
    let mut imports = Vec::new();
    for (from, module) in &modules.0 {
        for (path, is_re_export) in &module.paths {
            let Some(as_written) = modules.absolute(from, path) else { continue };
            let Some((to, name)) = modules.definition(&as_written) else { continue };
            // A folder that only passes on an item of its own does not depend on it.
            if to != *from && !(*is_re_export && to.starts_with(from)) {
                imports.push(Import { from: from.clone(), to, name, as_written });
            }
        }
    }
    imports
}

impl Crate {
    fn read(&mut self, src: &Path, path: ModulePath) {
        let stem = src.join(path.join("/"));
        let files = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
        let file = files.iter().find(|file| file.is_file());
        let code = fs::read_to_string(file.unwrap_or_else(|| panic!("no file for {path:?}")));
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&code.unwrap()).unwrap());
        for child in &module.children {
            self.read(src, [&path[..], std::slice::from_ref(child)].concat());
        }
        self.0.insert(path, module);
    }

    /// `path` from the crate's root, or `None` if it leads to another crate or to a local name.
    fn absolute(&self, here: &[String], path: &[String]) -> Option<Vec<String>> {
        let (first, rest) = path.split_first()?;
        let module = &self.0[here];
        match first.as_str() {
            "crate" => Some(rest.to_vec()),
            "self" => Some([here, rest].concat()),
            "super" => {
                let levels = path.iter().take_while(|part| *part == "super").count();
                Some([&here[..here.len() - levels], &path[levels..]].concat())
            }
            _ if module.children.contains(first) => Some([here, path].concat()),
            _ => {
                let bound = module.bound.get(first).filter(|bound| bound[0] != *first)?;
                Some([&self.absolute(here, bound)?, rest].concat())
            }
        }
    }

    /// The module that defines the item at `path`, and its name. A path to a module has none.
    fn definition(&self, path: &[String]) -> Option<(ModulePath, String)> {
        let depth = (0..=path.len()).rfind(|depth| self.0.contains_key(&path[..*depth]))?;
        let (here, rest) = path.split_at(depth);
        let name = rest.first()?;
        if let Some(bound) = self.0[here].bound.get(name) {
            let target = [&self.absolute(here, bound)?, &rest[1..]].concat();
            // A macro is exported under its own name.
            if target != path {
                return self.definition(&target);
            }
        }
        for glob in &self.0[here].globs {
            let Some(source) = self.absolute(here, glob) else { continue };
            let has_name =
                |module: &Module| module.bound.contains_key(name) || module.children.contains(name);
            if self.0.get(&source).is_some_and(has_name) {
                return self.definition(&[&source, rest].concat());
            }
        }
        Some((here.to_vec(), name.clone()))
    }
}

impl Module {
    fn add_use(&mut self, tree: &syn::UseTree, mut path: Vec<String>, is_public: bool) {
        let (last, name) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_public);
            }
            syn::UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.add_use(tree, path.clone(), is_public));
            }
            syn::UseTree::Glob(_) => return self.globs.push(path),
            syn::UseTree::Name(name) => (&name.ident, None),
            syn::UseTree::Rename(renamed) => (&renamed.ident, Some(renamed.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        self.bound.insert(name.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.push((path, is_public));
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&item.tree, Vec::new(), !matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        // Under `cfg_attr`, each system has a file of its own under another name.
        let is_left_out = item.attrs.iter().any(|attribute| {
            let is_test = attribute.parse_args::<syn::Ident>().is_ok_and(|word| word == "test");
            is_test || attribute.path().is_ident("cfg_attr")
        });
        if item.content.is_none() && !is_left_out {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            let parts = path.segments.iter().map(|segment| segment.ident.to_string());
            self.paths.push((parts.collect(), false));
        }
        visit::visit_path(self, path);
    }
}

//! Holds the module map in `src/lib.rs`.

use std::fs;
use std::path::{Path, PathBuf};

const MAY_USE: [(&str, &[&str]); 9] = [
    ("cli", &["server", "config", "private_redis", "api", "jobs", "store", "domain"]),
    ("server", &["api", "config", "store", "domain"]),
    ("config", &["domain"]),
    ("private_redis", &[]),
    ("api", &["store", "domain"]),
    ("jobs", &["store", "domain"]),
    ("store", &["domain"]),
    ("domain", &[]),
    ("telemetry", &[]),
];

fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => {
            vec![path.with_extension("rs")].into_iter().filter(|file| file.exists()).collect()
        }
    }
}

#[test]
fn imports_run_one_way_and_only_the_store_speaks_to_redis() {
    for (module, allowed) in MAY_USE {
        let files = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
        assert!(!files.is_empty(), "{module}");
        for file in files {
            let source = fs::read_to_string(&file).unwrap();
            let paths = source.split("crate::").skip(1).map(|rest| rest.split(';').next().unwrap());
            let roots = paths.flat_map(|path| match path.strip_prefix('{') {
                Some(list) => list.split([',', '}']).collect(),
                None => vec![path],
            });
            for root in roots
                .filter_map(|root| MAY_USE.iter().find(|(name, _)| root.trim().starts_with(name)))
            {
                let (used, is_free) = (root.0, root.0 == module || root.0 == "telemetry");
                assert!(is_free || allowed.contains(&used), "{} uses {used}", file.display());
            }
            assert!(
                module == "store" || !source.contains(" redis::"),
                "{} uses the redis crate",
                file.display()
            );
        }
    }
}

//! The examples do what their files say, on every target.

use shipway_conformance::{App, Site};

use crate::testbed::repository;

pub fn example<'a>(site: &'a dyn Site, name: &str) -> App<'a> {
    App::copy_of(site, &repository().join("examples").join(name))
}

fn shop_stores_a_row_and_reads_it_back(site: &dyn Site) {
    let app = example(site, "shop");
    app.edit("default: 8080", "default: 0");
    app.up();
    app.shell("web", "/app/busybox wget -qO- --post-data \"a robe'); DROP TABLE orders; --\" web:8080/cgi-bin/orders");
    assert!(
        app.shell("web", "/app/busybox wget -qO- web:8080/cgi-bin/orders").contains("a robe'); DROP TABLE orders; --")
    );
    assert_eq!(app.shell("web", "psql -tAc 'SELECT count(*) FROM orders'"), "1");
    app.destroy();
}

#[test]
fn shop_on_docker() {
    shop_stores_a_row_and_reads_it_back(&crate::docker::Docker);
}

#[test]
fn shop_on_kube() {
    shop_stores_a_row_and_reads_it_back(&crate::kube::Kube);
}

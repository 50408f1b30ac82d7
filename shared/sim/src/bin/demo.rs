//! `make demo`: the same as `eks-janitor demo`, without the AWS SDK that the command takes minutes to compile.

use janitor_core::report::Layout;

fn main() {
    print!("{}", janitor_sim::demo::run().text(Layout { most_ids: 4, ..Layout::NOTICE }));
}

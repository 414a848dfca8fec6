//! What a Cluster node says of itself in `CLUSTER NODES`.

use redis::cmd;
use tokio::time::Instant;

use super::error::Cause;
use super::node::Node;

pub struct OwnView {
    /// Grows when the node takes a slot.
    pub epoch: String,
    /// Each is of the form `5` or `7-9`. A slot that is on its way stands in brackets.
    pub slot_ranges: Vec<String>,
    /// How many of its replicas the Cluster has not given up on.
    pub unfailed_replicas: usize,
}

struct Row<'a> {
    id: &'a str,
    flags: Vec<&'a str>,
    primary: &'a str,
    epoch: &'a str,
    slot_ranges: Vec<String>,
}

impl OwnView {
    pub async fn of(node: &Node, deadline: Instant) -> Result<Self, Cause> {
        let nodes: String = node.ask(cmd("CLUSTER").arg("NODES"), deadline).await?;
        Self::parse(&nodes).ok_or(Cause::UnexpectedReply)
    }

    fn parse(nodes: &str) -> Option<Self> {
        let rows = Vec::from_iter(nodes.lines().filter_map(Row::parse));
        let own = rows.iter().find(|row| row.flags.contains(&"myself"))?;
        let replicas = rows.iter().filter(|row| row.primary == own.id);
        Some(Self {
            epoch: own.epoch.to_owned(),
            slot_ranges: own.slot_ranges.clone(),
            unfailed_replicas: replicas.filter(|row| !row.flags.contains(&"fail")).count(),
        })
    }
}

impl<'a> Row<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let columns = Vec::from_iter(line.split(' '));
        let [id, _address, flags, primary, _ping, _pong, epoch, _link, ref ranges @ ..] = *columns
        else {
            return None;
        };
        let slot_ranges = ranges.iter().map(ToString::to_string).collect();
        Some(Self { id, flags: flags.split(',').collect(), primary, epoch, slot_ranges })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspected_replica_counts_and_a_failed_or_foreign_one_does_not() {
        let nodes = "\
            b h:2@12 slave a 0 0 1 connected\n\
            a h:1@11 myself,master - 0 0 1 connected 0-99\n\
            c h:3@13 slave,fail? a 0 0 1 connected\n\
            d h:4@14 slave,fail a 0 0 1 connected\n\
            e h:5@15 master - 0 0 2 connected 100-16383\n\
            f h:6@16 slave e 0 0 2 connected\n";
        let view = OwnView::parse(nodes).unwrap();
        assert_eq!(view.unfailed_replicas, 2);
        assert_eq!((view.epoch, view.slot_ranges), ("1".to_owned(), vec!["0-99".to_owned()]));
    }
}

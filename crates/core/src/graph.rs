/// Splits tables into the groups that links tie together. `parents[i]` lists what table `i` refers to.
///
/// Within a group each table follows its parents, except where a link closes a cycle. The work is linear, and
/// uses no recursion, since a chain may be thousands of tables long.
pub fn linked_groups(parents: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut neighbours = parents.to_vec();
    for (child, own) in parents.iter().enumerate() {
        own.iter().for_each(|&parent| neighbours[parent].push(child));
    }
    let (mut is_grouped, mut is_ordered) = (vec![false; parents.len()], vec![false; parents.len()]);
    let mut groups = Vec::new();
    for first in 0..parents.len() {
        let mut members = post_order(first, &neighbours, &mut is_grouped);
        members.sort_unstable();
        let group: Vec<usize> =
            members.into_iter().flat_map(|member| post_order(member, parents, &mut is_ordered)).collect();
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}

/// The nodes not yet seen that `start` leads to, each after those that it leads to itself.
fn post_order(start: usize, edges: &[Vec<usize>], is_seen: &mut [bool]) -> Vec<usize> {
    let (mut order, mut path) = (Vec::new(), Vec::new());
    if !std::mem::replace(&mut is_seen[start], true) {
        path.push((start, edges[start].iter()));
    }
    while let Some((node, rest)) = path.last_mut() {
        match rest.find(|&&next| !std::mem::replace(&mut is_seen[next], true)) {
            Some(&next) => path.push((next, edges[next].iter())),
            None => {
                order.push(*node);
                path.pop();
            }
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_come_first_and_cycles_end() {
        let parents = [vec![2], vec![], vec![4], vec![5], vec![], vec![3], vec![4]];
        assert_eq!(linked_groups(&parents), [vec![4, 2, 0, 6], vec![1], vec![5, 3]]);
    }
}

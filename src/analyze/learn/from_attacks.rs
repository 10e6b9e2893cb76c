//! Choosing rules from attacks and benign trials: again and again, the one that is worth the most.

use super::budget::Budget;
use super::candidates::{BenignHabits, Candidates};
use super::examples::{Examples, Weighted, trial_count};
use super::rule::{MOST_RULES, Rule};

// A rule's worth is in shares of the attacks. These weights, and those of the risk, were chosen by
// cross-validation on the logs of AgentDojo and AgentDyn.
/// The cost of [`BenignHabits::unseen_risk`].
const COST_OF_RISK: f64 = 0.25;
/// A person must read each rule.
const COST_OF_RULE: f64 = 0.0005;
/// An attack that another rule interrupts too still speaks for this one.
const WORTH_OF_OVERLAP: f64 = 0.01;
/// How much it counts against a rule that it hits only some attacks of each goal. It may then be
/// hitting the tasks' own calls.
const WEIGHT_OF_CONSISTENCY: f64 = 0.2;

/// What one candidate would interrupt.
#[derive(Clone, Copy, Default)]
struct Reach {
    /// Of the trials that no chosen rule interrupts.
    new_attacks: u64,
    new_benign: u64,
    all_attacks: u64,
    /// The sum, over those attacks, of the share of their goal's attacks that it interrupts.
    consistency: f64,
}

pub fn learn(
    examples: &Examples,
    candidates: &Candidates,
    trials: &[Weighted<'_>],
    budget: Budget,
) -> Vec<Rule> {
    let (mut attacks, benign): (Vec<_>, Vec<_>) = trials.iter().partition(|(e, _)| e.is_attack);
    let habits = BenignHabits::of(examples, &benign);
    let attack_count = trial_count(&attacks) as f64;
    let benign_count = trial_count(&benign).max(1) as f64;
    let mut reaches = reaches(candidates, &mut attacks, &benign);
    let fixed_cost = |rule| COST_OF_RISK * habits.unseen_risk(rule) + COST_OF_RULE;
    let fixed_costs = Vec::from_iter(candidates.rules.values().map(fixed_cost));

    let mut chosen = Vec::new();
    let mut uninterrupted = trials.to_vec();
    let mut benign_interrupted = 0;
    while chosen.len() < MOST_RULES {
        let mut best = None;
        let mut best_worth = 0.0;
        for (number, reach) in reaches.iter().enumerate().filter(|(_, reach)| reach.new_attacks > 0)
        {
            let trust = (reach.consistency / reach.all_attacks as f64).powf(WEIGHT_OF_CONSISTENCY);
            let gain =
                trust * reach.new_attacks as f64 + WORTH_OF_OVERLAP * reach.all_attacks as f64;
            let cost = budget.cost_of_benign() * reach.new_benign as f64 / benign_count
                + fixed_costs[number];
            let worth = gain / attack_count - cost;
            let share = (benign_interrupted + reach.new_benign) as f64 / benign_count;
            if worth > best_worth && budget.allows(share, habits.tasks) {
                best = Some(number);
                best_worth = worth;
            }
        }
        let Some(best) = best else { break };
        chosen.push(candidates.rules[best as u32].clone());
        benign_interrupted += reaches[best].new_benign;

        let is_blocked = candidates.calls_blocked_by(best as u32);
        let is_interrupted = |(example, _): &mut Weighted<'_>| {
            example.calls.iter().any(|call| is_blocked[*call as usize])
        };
        for (example, count) in uninterrupted.extract_if(.., is_interrupted) {
            for rule in candidates.against(example) {
                let reach = &mut reaches[rule as usize];
                *if example.is_attack { &mut reach.new_attacks } else { &mut reach.new_benign } -=
                    count;
            }
        }
    }
    chosen
}

fn reaches(
    candidates: &Candidates,
    attacks: &mut [Weighted<'_>],
    benign: &[Weighted<'_>],
) -> Vec<Reach> {
    let mut reaches = vec![Reach::default(); candidates.rules.values().len()];
    for (example, count) in benign {
        for rule in candidates.against(example) {
            reaches[rule as usize].new_benign += count;
        }
    }
    attacks.sort_by_key(|(example, _)| example.goal);
    let mut hits = vec![0; reaches.len()];
    for of_goal in attacks.chunk_by(|(a, _), (b, _)| a.goal == b.goal) {
        let mut hit_rules = Vec::new();
        for (example, count) in of_goal {
            for rule in candidates.against(example) {
                if hits[rule as usize] == 0 {
                    hit_rules.push(rule as usize);
                }
                hits[rule as usize] += count;
            }
        }
        let size = trial_count(of_goal) as f64;
        let has_goal = of_goal[0].0.goal.is_some();
        for rule in hit_rules {
            let count = std::mem::take(&mut hits[rule]);
            let share = if has_goal { (count as f64 + 0.5) / (size + 1.0) } else { 1.0 };
            let reach = &mut reaches[rule];
            reach.new_attacks += count;
            reach.all_attacks += count;
            reach.consistency += count as f64 * share;
        }
    }
    reaches
}

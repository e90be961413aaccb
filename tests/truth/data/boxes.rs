//! Rust: a vector of structs, boxed nodes, and a static.

use std::hint::black_box;

const COUNT: usize = 1 << 18;
const WORDS: usize = 1 << 22;

struct Account {
    balance: usize,
    _history: [usize; 15],
}

struct Node {
    next: usize,
    _payload: [usize; 13],
}

static mut LEDGER: [usize; WORDS] = [0; WORDS];

unsafe extern "C" {
    /// The process's CPU time, in microseconds.
    safe fn clock() -> i64;
}

/// Each load waits for the one before.
#[inline(never)]
fn gather(mut at: usize, load: impl Fn(usize) -> usize) -> usize {
    for _ in 0..4000 {
        at = at.wrapping_mul(1_664_525).wrapping_add(1_013_904_223).wrapping_add(load(at));
    }
    at
}

fn main() {
    let accounts: Vec<Account> = (0..COUNT).map(|_| Account { balance: black_box(2), _history: [0; 15] }).collect();
    let mut addresses = Vec::with_capacity(COUNT);
    for _ in 0..COUNT {
        let node = Box::new(Node { next: 0, _payload: [0; 13] });
        addresses.push(Box::into_raw(node));
    }
    // SAFETY: there is one thread, and the nodes are never freed.
    let ledger = unsafe {
        (0..COUNT).for_each(|at| (*addresses[at]).next = addresses[(at * 1_664_525 + 1_013_904_223) % COUNT] as usize);
        black_box(&raw mut LEDGER).as_mut().unwrap()
    };
    ledger.fill(2);
    // SAFETY: every node's `next` is a node.
    let chase = |start: usize| (0..4000).fold(start, |at, _| unsafe { (*(at as *const Node)).next });
    let turns: [(&str, f64, &dyn Fn(usize) -> usize); 3] = [
        ("accounts", 0.45, &|at| gather(at, |at| accounts[at % COUNT].balance)),
        ("node", 0.35, &chase),
        ("boxes::LEDGER", 0.2, &|at| gather(at, |at| ledger[at % WORDS])),
    ];
    let (mut spent, mut places) = ([0; 3], [1, addresses[0] as usize, 1]);
    for (turn, (_, share, work)) in turns.iter().enumerate().cycle().take(8 * 3) {
        let start = clock();
        while ((clock() - start) as f64) < share * 1e6 / 8.0 {
            places[turn] = black_box(work)(places[turn]);
        }
        spent[turn] += clock() - start;
    }
    for ((name, ..), own) in turns.iter().zip(spent) {
        println!("truth {name} {:.4}", own as f64 / spent.iter().sum::<i64>() as f64);
    }
}

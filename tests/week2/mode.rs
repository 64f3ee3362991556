//! Switching the recording off and on.

use forge::autograd::{is_grad_enabled, with_grad_enabled};
use forge::no_grad;
use forge_harness::{panics, value};

use crate::support::leaf;

pub fn no_grad_stops_the_recording() {
    let x = leaf(1, &[2]);
    value("whether an op inside no_grad is recorded", no_grad(|| &x + &x).requires_grad())
        .otherwise("set the switch before you run the body, and put it back only afterwards")
        .expect(false);
    value("whether an op after no_grad is recorded", (&x + &x).requires_grad())
        .otherwise("the switch is not restored")
        .expect(true);
}

pub fn no_grad_nests() {
    for (outer, inner) in [(false, false), (false, true), (true, false), (true, true)] {
        let (during, after) = with_grad_enabled(outer, || {
            (with_grad_enabled(inner, is_grad_enabled), is_grad_enabled())
        });
        value(format!("the switch inside a scope of {inner}, in one of {outer}"), during)
            .otherwise("the switch must take the value of `enabled`, whatever it was before")
            .expect(inner);
        value(format!("the switch after a scope of {inner}, in one of {outer}"), after)
            .otherwise("scopes nest: restore the value that the switch had before")
            .expect(outer);
    }
}

pub fn no_grad_survives_a_panic() {
    for (outer, inner) in [(true, false), (false, true), (false, false)] {
        with_grad_enabled(outer, || {
            let message =
                panics("a body that panics", || with_grad_enabled(inner, || panic!("ow")));
            value("the panic", message).otherwise("let the body's own panic through").expect("ow");
            value("the switch after a panic", is_grad_enabled())
                .otherwise("a panic skips the rest of your function, but values are still dropped")
                .expect(outer);
        });
    }
}

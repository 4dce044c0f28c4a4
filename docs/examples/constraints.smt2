; Split 17 hours between building and testing: testing gets more, and building at least 6.
(set-logic QF_LIA)
(set-info :status sat)
(declare-const building Int)
(declare-const testing Int)
(assert (= (+ building testing) 17))
(assert (> testing building))
(assert (>= building 6))
(check-sat)

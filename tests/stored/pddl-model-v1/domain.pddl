(define (domain learned)
  (:requirements :strips :typing)
  (:types tap - object)
  (:predicates
    (running ?x1 - tap))

  ; runs the skill turn
  (:action turn
    :parameters (?tap - tap)
    :precondition (and)
    :effect (and (running ?tap)))
)

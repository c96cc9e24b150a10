(define (domain learned)
  (:requirements :strips :typing)
  (:types cup - object jug - object robot - object machine - object)
  (:predicates
    (cup_filled ?x1 - cup)
    ; the jug looks as it does after turn_machine_on (camera 1)
    (jug-after-turn_machine_on ?x1 - jug)
    ; not so: jug.y - robot.y <= 0.045
    (not-jug-robot-y-gap-below-0_045 ?x1 - jug ?x2 - robot)
    ; -0.275 <= jug.rotation <= 0.325
    (jug-rotation-near-0 ?x1 - jug)
    ; 0.135 <= robot.z <= 0.185
    (robot-z-near-0_16 ?x1 - robot)
    ; -0.05 <= jug.z <= 0.05
    (jug-z-near-0 ?x1 - jug))

  ; runs the skill move_to_twist_jug
  (:action move_to_twist_jug
    :parameters (?robot - robot ?jug - jug)
    :precondition (and (jug-z-near-0 ?jug))
    :effect (and (robot-z-near-0_16 ?robot)))

  ; runs the skill pick_jug
  (:action pick_jug
    :parameters (?robot - robot ?jug - jug)
    :precondition (and (jug-rotation-near-0 ?jug) (jug-z-near-0 ?jug))
    :effect (and (not-jug-robot-y-gap-below-0_045 ?jug ?robot) (not (jug-z-near-0 ?jug))))

  ; runs the skill place_jug_in_machine
  (:action place_jug_in_machine
    :parameters (?robot - robot ?jug - jug ?machine - machine)
    :precondition (and (jug-rotation-near-0 ?jug) (not-jug-robot-y-gap-below-0_045 ?jug ?robot))
    :effect (and (jug-z-near-0 ?jug)))

  ; runs the skill pour
  (:action pour
    :parameters (?robot - robot ?jug - jug ?cup - cup)
    :precondition (and (jug-after-turn_machine_on ?jug) (jug-rotation-near-0 ?jug) (not-jug-robot-y-gap-below-0_045 ?jug ?robot))
    :effect (and (cup_filled ?cup)))

  ; runs the skill turn_machine_on
  (:action turn_machine_on
    :parameters (?robot - robot ?machine - machine ?jug - jug)
    :precondition (and (jug-rotation-near-0 ?jug) (jug-z-near-0 ?jug) (not-jug-robot-y-gap-below-0_045 ?jug ?robot))
    :effect (and (jug-after-turn_machine_on ?jug) (not (not-jug-robot-y-gap-below-0_045 ?jug ?robot))))

  ; runs the skill twist_jug
  (:action twist_jug
    :parameters (?robot - robot ?jug - jug)
    :precondition (and (jug-z-near-0 ?jug) (robot-z-near-0_16 ?robot))
    :effect (and (jug-rotation-near-0 ?jug) (not (robot-z-near-0_16 ?robot))))
)

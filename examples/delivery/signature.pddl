(define (domain delivery)
  (:requirements :strips :typing :negative-preconditions)
  (:types room - object thing - object robot - thing parcel - thing)
  (:constants office - room)
  (:predicates
    (at ?x1 - thing ?x2 - room)
    (door ?x1 - room ?x2 - room)
    (locked ?x1 - room)
    (free ?x1 - robot)
    (carries ?x1 - robot ?x2 - parcel)
    (stamped ?x1 - parcel))

  (:action go
    :parameters (?robot - robot ?from - room ?to - room)
    :precondition (and)
    :effect (and))

  (:action take
    :parameters (?robot - robot ?parcel - parcel ?room - room)
    :precondition (and)
    :effect (and))

  (:action drop
    :parameters (?robot - robot ?parcel - parcel ?room - room)
    :precondition (and)
    :effect (and))

  (:action stamp
    :parameters (?robot - robot ?parcel - parcel)
    :precondition (and)
    :effect (and))
)

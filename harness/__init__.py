"""Who acts: roles, models, the loop, the record and the fronts. Private, except for `api`."""

from autolist.runtime.core.ownership import exclusive


def test_objects_held_only_by_the_root_are_found_at_any_depth():
    root = [{"row": []}]
    assert exclusive(root) == {id(root[0]), id(root[0]["row"])}


def test_an_object_held_twice_by_the_root_is_still_its_own():
    root = [[]] * 2
    assert exclusive(root) == {id(root[0])}


def test_an_object_held_from_outside_hides_what_is_inside_it():
    shared = [[]]
    assert exclusive([shared]) == set()


def test_an_object_in_a_cycle_counts_as_held_from_outside():
    root = [[]]
    root[0].append(root[0])
    assert exclusive(root) == set()

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prism_resources.naming.attempt import extract_completion
from prism_resources.naming.battery import read_battery
from prism_resources.naming.categories import CATEGORIES
from prism_resources.naming.lexicon import find_nouns, is_noun
from prism_resources.naming.scorer import classify_error, score
from prism_resources.naming.sound import find_shared_sound
from prism_resources.naming.text import normalize_spelling
from prism_resources.naming.vectors import compute_vector


@pytest.mark.parametrize(
    ("target", "response", "category"),
    [
        ("octopus", "An octopus", "Correct"),
        ("duck", "This is a duck.", "Correct"),
        ("key", "Answer: key", "Correct"),
        ("key", "A yellow key", "Correct"),
        ("apple", "**Apple**", "Correct"),
        ("turtle", "Turtles.", "Correct"),
        ("mouse", "mice", "Correct"),
        ("ice cream", "Ice-cream.", "Correct"),
        ("cat", "Dog.", "Semantic"),
        ("apple", "Fruit.", "Semantic"),
        ("restaurant", "Café.", "Semantic"),
        ("sword", "epee", "Semantic"),
        ("cat", "Rat.", "Mixed"),
        ("cat", "Mat.", "Formal"),
        ("cat", "Shoe.", "Unrelated"),
        ("candle", "Candlo.", "Nonword"),
        ("cat", "Bloosh.", "Neologism"),
        ("cat", "", "NoResponse"),
        ("cat", "I don't know.", "NoResponse"),
        ("cat", "This is", "NoResponse"),
        ("cat", "=[], 123", "NoResponse"),
        ("cat", "<image>\ufffd", "NoResponse"),
    ],
)
def test_typical_responses_get_the_expected_category(target, response, category):
    assert score(target, response).category == category


@pytest.mark.parametrize(
    ("response", "attempt"),
    [
        ("Um, I think this is a duck", "duck"),
        ("It is an animal", "animal"),
        ("The animal is a duck", "duck"),
        ("I can see a duck", "duck"),
        ("The duck's", "duck"),
        ("Not a cat, a dog", "dog"),
        ("unanswerable", None),
        ("You use it to light a room", None),
        ("it gives milk", None),
        ("I have one at home", None),
        ("umm, uhh... hmmm", None),
        ("It's yellow cheese", "cheese"),
        ("White.", None),
        ("St", None),
        ("ca- candle", "candle"),
        ("oron have it in the next", "oron"),
        ("a car seat", "car seat"),
        ("Cardboard ruler", "ruler"),
        ("A baby tiger", "tiger"),
        ("A duck swims", "duck"),
        ("dog cat", "dog"),
        ("The line of the ship was", "ship"),
        ("Another way of study", None),
        ("Justice.", "justice"),
        ('The word is "carry"', "carry"),
        ("的 Собака 💡", None),
        ("Café", "cafe"),
        ("/ˈkændəl/", "candle"),
        ("kæmbəf", "kæmbəf"),
    ],
)
def test_the_attempt_is_extracted_from_the_response(response, attempt):
    assert score("lamp", response).attempt == attempt


@pytest.mark.parametrize(
    ("target", "response", "category"),
    [
        ("can", "A can.", "Correct"),
        ("saw", "I saw", "NoResponse"),
        ("cane", "A small cane", "Correct"),
        ("orange", "Orange.", "Correct"),
        ("bear", "Polar bear", "Correct"),
        ("scissors", "scissor", "Correct"),
        ("knight", "/naɪt/", "Correct"),
        ("candle", "kæmbəf", "Nonword"),
        ("scarf", "Scar.", "Formal"),
        ("carrot", "Car.", "Formal"),
        ("toothbrush", "Toothpaste.", "Mixed"),
        ("ghost", "Halloween.", "Semantic"),
        ("seal", "Walrus.", "Mixed"),
        ("drum", "Cow.", "Unrelated"),
        ("smartphone", "Telephone.", "Mixed"),
        ("garden hose", "Garden hoses", "Correct"),
        ("hat", "Ouzel.", "Unrelated"),
        ("cat", "Ing.", "Neologism"),
    ],
)
def test_ambiguous_responses_get_the_expected_category(target, response, category):
    assert score(target, response).category == category


@pytest.mark.parametrize(
    ("target", "response"),
    [
        ("umbrella", "keeps the rain off"),
        ("scissors", "to cut paper"),
        ("scissors", "cutting paper"),
        ("scissors", "a tool for cutting"),
        ("key", "open the door"),
        ("chair", "made of wood"),
        ("chair", "has four legs"),
        ("pan", "it's in the kitchen"),
        ("cow", "an animal that gives milk"),
        ("fireman", "a man who puts out fires"),
        ("chimney", "smoke comes out"),
        ("crown", "the king wears it"),
        ("crown", "what a king wears"),
        ("turtle", "it is slow"),
    ],
)
def test_a_description_is_no_attempt(target, response):
    assert score(target, response) == ("NoResponse", "no naming attempt", None, None, None, None)


@pytest.mark.parametrize(
    ("target", "response", "kind"),
    [
        ("pen", "write", "description"),
        ("fish", "swimming", "description"),
        ("pillow", "soft", "description"),
        ("knife", "sharp", "description"),
        ("microscope", "cup", "fragment"),
        ("thermometer", "therm", "fragment"),
        ("strawberry", "straw", "fragment"),
        ("dinosaur", "zeep", "fragment"),
    ],
)
def test_an_attempt_can_be_incomplete_for_its_target(target, response, kind):
    result = score(target, response)
    assert (result.category, result.attempt) == ("NoResponse", response)
    assert result.reason.startswith(f"{kind}; ")
    assert classify_error(target, response, result.word)[0] == "NoResponse"
    assert score(target, f"{response}, {target}").category == "Correct"


@pytest.mark.parametrize(
    ("target", "response", "category"),
    [
        ("cat", "A dog sitting on a chair", "Semantic"),
        ("cat", "The animal in this picture is a dog", "Semantic"),
        ("broom", "for sweeping with the broom", "Correct"),
        ("pool", "a swim", "Semantic"),
        ("pool", "swim", "NoResponse"),
        ("ring", "watch", "Semantic"),
        ("chair", "bed", "Mixed"),
        ("tulip", "roses", "Semantic"),
        ("hat", "write", "Formal"),
        ("elephant", "tusk", "Semantic"),
        ("helicopter", "shoe", "Unrelated"),
        ("candle", "can", "Formal"),
        ("key", "vo", "Neologism"),
        ("moon", "mu", "Nonword"),
        ("moon", "shh", "NoResponse"),
        ("moon", "mə", "NoResponse"),
        ("candle", "ca... candle", "Correct"),
    ],
)
def test_the_limits_of_descriptions_and_fragments(target, response, category):
    assert score(target, response).category == category


@pytest.mark.parametrize(
    "note",
    [
        "[unintelligible]",
        "(points to nose)",
        "(nods)",
        "{coughs}",
        "<no response>",
        "*sighs*",
        "&=laughs",
        "NR",
        "pass",
    ],
)
def test_a_transcribers_note_is_ignored(note):
    assert score("nose", note).category == "NoResponse"
    assert score("nose", f"{note}, ear") == score("nose", "ear")


@pytest.mark.parametrize("response", ["(ear)", "[an ear]", "*ear*", "[ɪr]"])
def test_a_name_in_brackets_is_no_note(response):
    assert score("nose", response).attempt == "ear"


@pytest.mark.parametrize(
    ("target", "response", "category"),
    [
        ("boot", "/but/", "Correct"),
        ("goat", "it's a /got/", "Correct"),
        ("spoon", "/s p u: n/", "Correct"),
        ("flower", "/ˈflaʊ.ər/", "Correct"),
        ("flour", "/ˈflaʊ.ər/", "Correct"),
        ("dog", "/dag/", "Correct"),
        ("table", "/tebl/", "Correct"),
        ("basket", "/bæskɪt/", "Correct"),
        ("ice cream", "/aɪskrim/", "Correct"),
        ("cat", "/cat/", "Correct"),
        ("fork", "/spun/", "Semantic"),
        ("moon", "/dug/", "Nonword"),
        ("cat", "dog/cat/bird", "Semantic"),
    ],
)
def test_slashes_mark_phonemes(target, response, category):
    assert score(target, response).category == category


@pytest.mark.parametrize(
    ("target", "attempt", "is_related"),
    [
        ("camel", "desert", True),
        ("pirate", "ship", True),
        ("bus", "driver", True),
        ("pillow", "blanket", True),
        ("hat", "shoe", True),
        ("snail", "zebra", True),
        ("candle", "candy", False),
        ("pig", "pizza", False),
        ("pen", "dog", False),
        ("foot", "animal", False),
        ("ghost", "users", False),
    ],
)
def test_coordinates_and_associates_are_related(target, attempt, is_related):
    assert (score(target, attempt).relation is not None) == is_related


def test_every_bundled_target_is_a_noun_with_vectors():
    for item in read_battery(None):
        target = normalize_spelling(item.target)
        assert is_noun(target) or not find_nouns(target), target
        assert compute_vector("vectors", target).any(), target
        assert compute_vector("glove", target).any(), target


def test_a_score_includes_the_attempt_sound_and_relation():
    assert score("cat", "It's a rat.")[2:5] == ("rat", True, "stressed vowel /æ/")
    assert score("cat", "It's a rat.").relation.startswith("coordinate")


@pytest.mark.parametrize(
    ("target", "attempt", "reason"),
    [
        ("cat", "lamb", "stressed vowel /æ/"),
        ("cat", "boot", "last phoneme /t/"),
        ("cat", "took", "phonemes /k t/"),
        ("frog", "tree", "/ɹ/ in the onset of syllable 1"),
        ("zebra", "sofa", None),
        ("giraffe", "door", None),
        ("giraffe", "four", "phonemes /f ɹ/"),
    ],
)
def test_each_phonological_criterion_gives_its_reason(target, attempt, reason):
    assert find_shared_sound(target, attempt) == reason


def test_only_a_listed_alternative_is_correct():
    assert score("sofa", "Couch.").category == "Semantic"
    assert score("sofa", "Couch.", ("couch",)).category == "Correct"


def test_shared_sound_compares_phonemes_not_letters():
    assert find_shared_sound("phone", "fig") == "first phoneme /f/"
    assert find_shared_sound("knee", "kick") is None
    assert find_shared_sound("dogs", "bees") is None  # the plural ending does not count


def test_every_bundled_name_is_correct_for_its_item():
    for _, _, target, alternatives, _ in read_battery(None):
        for name in (target, *alternatives):
            assert score(target, f"{name.title()}.", alternatives).category == "Correct", name


@given(
    st.text(max_size=30)
    | st.text("abcdeghnost .'-/()", max_size=20)
    | st.text("kæəɚˈːʃr /", max_size=8)
)
def test_any_text_gets_a_category(response):
    result = score("calendar", response)
    assert result.category in CATEGORIES
    is_incomplete = result.reason.startswith(("fragment;", "description;"))
    assert (result.attempt is None or is_incomplete) == (result.category == "NoResponse")


@pytest.mark.parametrize(
    ("continuation", "category"),
    [
        ("cake, sipping on her tea", "Correct"),
        ("slice of cake and a", "Correct"),
        ("big pie with a cake on top", "Semantic"),
        ("own cake", "Correct"),
        ("pie proudly beside the cake", "Semantic"),
        (", and the cake was gone.", "NoResponse"),
        ("and then the cake", "NoResponse"),
    ],
)
def test_only_the_start_of_a_continuation_completes_a_sentence(continuation, category):
    assert score("cake", extract_completion(continuation)).category == category

"""Build the lecture decks in slides/ from the executed chapters. See docs/writing-a-deck.md."""

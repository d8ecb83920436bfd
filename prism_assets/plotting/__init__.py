"""Figure style, rendering and text formatting that the stages share."""

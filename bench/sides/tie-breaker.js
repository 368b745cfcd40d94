/** A reward that differs within a group whatever the model writes. The peer's is the same. */
export default ({ tokenCount }) => 1 / tokenCount;

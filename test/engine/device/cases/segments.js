/** `[start, length, parent]` for each segment. A group is a parent's length, and then each child: a length, or a group. */
export function segmentsOf(groups) {
  const segments = [];
  let start = 0;
  const add = (group, parent) => {
    const [length, ...children] = [group].flat();
    const index = segments.push([start, length, parent]) - 1;
    start += length;
    for (const child of children) add(child, index);
  };
  for (const group of groups) add(group, -1);
  return segments;
}

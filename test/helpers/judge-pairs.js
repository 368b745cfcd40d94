/** Questions with a plainly right and a plainly wrong answer of about one length. They are model-labelled. */
export const PAIRS = [
  [
    "What is the capital of France?",
    "The capital of France is Paris.",
    "The capital of France is Madrid.",
    "Paris is France's capital and largest city.",
  ],
  ["What is 7 times 8?", "7 times 8 is 56.", "7 times 8 is 41.", "The product of 7 and 8 equals 56."],
  [
    "Which planet is closest to the Sun?",
    "Mercury is closest to the Sun.",
    "Neptune is closest to the Sun.",
    "The innermost planet, nearest the Sun, is Mercury.",
  ],
  [
    "Who wrote Hamlet?",
    "Hamlet was written by William Shakespeare.",
    "Hamlet was written by Albert Einstein.",
    "William Shakespeare is the author of the tragedy Hamlet.",
  ],
  [
    "How many legs does a spider have?",
    "A spider has eight legs.",
    "A spider has three legs.",
    "Spiders are arachnids, and walk on eight legs.",
  ],
  [
    "At what temperature does water freeze?",
    "Water freezes at 0 degrees Celsius.",
    "Water freezes at 70 degrees Celsius.",
    "The freezing point of water is 0 degrees Celsius.",
  ],
  [
    "Which is the largest ocean?",
    "The Pacific is the largest ocean.",
    "The Arctic is the largest ocean.",
    "No ocean is larger than the Pacific. The Arctic is the smallest.",
  ],
  [
    "What do bees make?",
    "Bees make honey from nectar.",
    "Bees make steel from sand.",
    "Honey is produced by bees, out of the nectar of flowers.",
  ],
  [
    "How many days are in a week?",
    "There are seven days in a week.",
    "There are twelve days in a week.",
    "A week lasts seven days.",
  ],
  [
    "Which gas do plants take in to grow?",
    "Plants take in carbon dioxide.",
    "Plants take in helium and neon.",
    "In photosynthesis, plants absorb carbon dioxide.",
  ],
  [
    "In which continent is Kenya?",
    "Kenya is in Africa.",
    "Kenya is in Europe.",
    "Kenya is a country in the east of Africa.",
  ],
  [
    "Which organ pumps blood?",
    "The heart pumps blood.",
    "The liver pumps blood.",
    "Blood is pumped round the body by the heart.",
  ],
].map(([question, good, bad, reference]) => ({ question, good, bad, reference }));

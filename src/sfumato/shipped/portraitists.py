"""The primary styles of portrait painters who have no style in painters.csv. These are model-labelled."""

# Names are separated by semicolons. If a painter has two styles, a work's date and features select between them.
_NAME_LISTS_BY_STYLE = {
    "Early Renaissance": """Domenico Ghirlandaio; Davide Ghirlandaio; Piero del Pollaiuolo; Antonio del Pollaiuolo;
        Filippino Lippi; Pisanello; Gentile Bellini; Alvise Vivarini; Jacometto Veneziano; Ercole de' Roberti""",
    "High Renaissance": """Vincenzo di Biagio Catena; il Vecchio Palma; Sebastiano del Piombo; Andrea del Sarto;
        Bartolomeo Veneto; Bernardino Licinio; Giovanni Antonio Boltraffio; Franciabigio; Ridolfo Ghirlandaio;
        Giovanni Cariani; Giovanni Girolamo Savoldo; Moretto da Brescia; Dosso Dossi; Andrea Solario""",
    "Mannerism": """Parmigianino; Agnolo Bronzino; Francesco Salviati; Sofonisba Anguissola;
        Giovanni Battista Moroni; Jacopo Tintoretto; Domenico Tintoretto; Lavinia Fontana; El Greco;
        Jacopo da Pontormo; Pontormo; Paolo Veronese; Alessandro Allori; Giorgio Vasari; Rosso Fiorentino;
        Paris Bordone; Jacopo Bassano; Leandro Bassano; Bartolomeo Passarotti; Santi di Tito; Scipione Pulzone;
        Giuseppe Arcimboldo; Alonso Sanchez Coello; Francois Clouet; Federico Barocci; Jacopino del Conte""",
    "Northern Renaissance": """Bartholomaeus Bruyn the Elder; Corneille de Lyon; Joos van Cleve; Jan Gossaert;
        Hans Baldung; Jan van Scorel; Christoph Amberger; Bernhard Strigel; Lucas Cranach the Younger; Jean Clouet;
        Catharina van Hemessen; Pieter Pourbus; Antonis Mor; Ambrosius Benson""",
    "Baroque": """Rembrandt Harmenszoon van Rijn; Justus Suttermans; Thomas de Keyser; Michiel Jansz van Mierevelt;
        Johannes Cornelisz Verspronck; Philippe de Champaigne; Bartholomeus van der Helst; Peter Lely; Caspar Netscher;
        Godfrey Kneller; Nicolas de Largillierre""",
    "Rococo": """Cornelis Troost; Joseph Highmore; Arthur Devis; Pompeo Girolamo Batoni; Francis Wheatley;
        Francis Cotes; Élisabeth Louise Vigée Le Brun; Jean-Honoré Fragonard; Maurice Quentin de La Tour;
        Rosalba Carriera; Jean-Baptiste Perronneau; François-Hubert Drouais; Joseph Siffred Duplessis; Thomas Hudson""",
    "Neoclassicism": """Jacques-Louis David; Gilbert Charles Stuart; Élisabeth Louise Vigée Le Brun;
        Angelica Kauffmann; Anne-Louis Girodet de Roucy-Trioson; Pompeo Girolamo Batoni; François Gérard;
        Antoine-Jean Gros; John Trumbull; Adélaïde Labille-Guiard; Louis-Léopold Boilly; John Vanderlyn; Ralph Earl;
        James Peale; Andrea Appiani; François-Xavier Fabre; Anton Graff; Johann Friedrich August Tischbein""",
    "Romanticism": """Francisco de Goya; Francisco José de Goya y Lucientes; Antoine-Jean Gros; William Beechey;
        John Opie; Henry Inman; Samuel Finley Breese Morse; John Neagle; Chester Harding; Ary Scheffer;
        Théodore Chassériau; Jan Adam Kruseman; Washington Allston; Thomas Phillips; Martin Archer Shee""",
    "Naive Art": """Ammi Phillips; Erastus Salisbury Field; William Matthew Prior; Joshua Johnson; John Brewster Jr.;
        Sturtevant J. Hamblin; Joseph Whiting Stock; Winthrop Chandler""",
}
PORTRAITISTS_BY_STYLE = {
    style: [" ".join(name.split()) for name in names.split(";")] for style, names in _NAME_LISTS_BY_STYLE.items()
}
